#include "author/test/subject.hpp"

#include <algorithm>

#include "install/examination.hpp"
#include "install/installer.hpp"
#include "install/refusal.hpp"
#include "install/sources.hpp"
#include "store/local_builds.hpp"

namespace khub {
namespace {

Link install_unlinked(Services& services, const Spec& spec, const Destination& destination) {
    SpecInstallOptions options;
    options.common.no_link = true;
    Link link = install_specs(services, {spec}, destination, options).front().link;
    link.mode = LinkMode::cache;
    return link;
}

void add_dependencies_of(Link& link, const BuildNeeds& needs, Services& services,
                         const Destination& destination) {
    for (const Requirement& wanted : needs.kernel_depends) {
        const Link other = install_unlinked(
            services, {wanted.repo.to_string(), false, wanted.versions, wanted.revision},
            destination);
        link.build.depends.push_back({wanted.repo.to_string(), other.build.folder});
        link.dependencies.push_back(other.build);
        link.dependencies.insert(link.dependencies.end(), other.dependencies.begin(),
                                 other.dependencies.end());
    }
}

Link from_folder(Services& services, const fs::path& folder, const Destination& destination) {
    const LocalBuilds local = require_local_builds(folder);
    const Release release = local_release(local, folder);
    const Backends& backends = services.backends();
    auto ranked = rank_builds(release.builds, destination.machine, plugin_judge(backends));
    for (Candidate& candidate : ranked) {
        if (!candidate.usable()) {
            break;
        }
        const Build& build = *release.find_build(candidate.variant);
        const fs::path place = fs::canonical(
            std::ranges::find(local.builds, build.variant, &LocalBuild::variant)->folder);
        const Examination examination = examine(backends, destination, build, place, false);
        candidate = judge_examined(backends, destination.machine, build, examination);
        if (candidate.usable()) {
            Link link{.build = {release.repo, release.version, release.revision, "", build.variant,
                                place, examination.preload}};
            add_dependencies_of(link, build.needs, services, destination);
            return link;
        }
    }
    throw no_build_error(release, ranked, destination.machine);
}

}  // namespace

Link find_test_subject(Services& services, const Spec& spec, const Destination& destination) {
    if (spec.is_folder) {
        return from_folder(services, spec.name, destination);
    }
    const Requirement wanted = requirement_of(services, spec);
    const auto link = link_named(*destination.python, spec.name, wanted.repo);
    return link && satisfies(link->build, wanted) ? *link
                                                  : install_unlinked(services, spec, destination);
}

}  // namespace khub
