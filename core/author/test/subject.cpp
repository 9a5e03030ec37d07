#include "author/test/subject.hpp"

#include <algorithm>

#include "install/installer.hpp"
#include "install/spec_planner.hpp"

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

Link from_folder(Services& services, const Spec& spec, const Destination& destination) {
    // The test itself shows whether the build links.
    SpecPlanner planning(services, destination, {.no_link = true, .no_link_check = true});
    planning.want(spec);
    planning.planner.request.depth = PlanRequest::Depth::builds;
    const Plan plan = planning.plan();
    const Answer& answer = plan.answers.front();
    if (answer.refused) {
        throw planning.explain(plan, answer);
    }
    Link link{.build = describe_as_link(plan, answer.taken.front()).build};
    link.build.folder = fs::canonical(link.build.folder);
    add_dependencies_of(link, plan.outcome(answer).build().finding->build.needs, services,
                        destination);
    return link;
}

}  // namespace

Link find_test_subject(Services& services, const Spec& spec, const Destination& destination) {
    if (spec.is_folder) {
        return from_folder(services, spec, destination);
    }
    const Requirement wanted = requirement_of(services, spec);
    const auto link = link_named(*destination.python, spec.name, wanted.repo);
    return link && satisfies(link->build, wanted) ? *link
                                                  : install_unlinked(services, spec, destination);
}

}  // namespace khub
