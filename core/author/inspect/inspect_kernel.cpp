#include "author/inspect/inspect_kernel.hpp"

#include <fmt/format.h>

#include <cerrno>

#include "backend/backends.hpp"
#include "install/this_machine.hpp"
#include "source/verification.hpp"
#include "store/local_builds.hpp"

#include "install/spec_planner.hpp"
#include "source/hub_source.hpp"

namespace khub {
namespace {

Inspection inspect_path(Services& services, const fs::path& path) {
    const auto backends = services.backends().all();
    for (const Error& problem : services.backends().problems()) {
        services.reporter().warning(problem.message());
    }
    return Inspection::of(path, backends);
}

Error no_such_build(Errc code, std::string message, const Strings& variants) {
    return Error(code, std::move(message))
        .with_note(variants.empty() ? "it has no builds" : "it has " + join(variants, ", "))
        .with_hint(variants.empty() ? "" : "name one with `--variant`");
}

InspectedKernel inspect_local(Services& services, const fs::path& path,
                              const std::optional<std::string>& variant) {
    const LocalBuilds local = is_folder(path) ? find_local_builds(path) : LocalBuilds{};
    if (local.builds.empty() && !variant) {
        return {.inspection = inspect_path(services, path)};
    }
    Strings variants;
    for (const LocalBuild& build : local.builds) {
        if (variant ? build.variant == *variant : local.builds.size() == 1) {
            return {.variant = build.variant, .inspection = inspect_path(services, build.folder)};
        }
        variants.push_back(build.variant);
    }
    throw no_such_build(Errc::usage,
                        variant ? fmt::format("`{}` has no build `{}`", path.string(), *variant)
                                : fmt::format("`{}` holds several builds", path.string()),
                        variants);
}

// A build that entered the cache could change which one an offline `kernels` loads.
Inspection inspect_build(Services& services, const Release& release, const Build& build) {
    const BuildKey key{release.repo, release.commit, build.variant};
    if (services.store().find_intact(key)) {
        return inspect_path(services, services.store().build_folder(key));
    }
    Staging staging(services.store(), key);
    services.hub_source()->supply(release, build, std::nullopt, staging);
    const StagedBuild& staged = staging.finish();
    static_cast<void>(
        Verifier{services.trust(), services.reporter(), release, build}.check_staged(staged));
    return inspect_path(services, staged.folder);
}

}  // namespace

InspectedKernel inspect_kernel(Services& services, const std::string& subject,
                               const std::optional<std::string>& variant) {
    if (path_exists(subject)) {
        return inspect_local(services, subject, variant);
    }
    if (has_library_name(subject) || Spec::parse(subject).is_folder) {
        throw os_error("read", subject, ENOENT).with_code(Errc::usage);
    }
    const Requirement requirement = requirement_of(services, Spec::parse(subject));
    Choice choice;
    if (variant) {
        choice = newest_release(services, requirement, true);
    } else {
        SpecPlanner planning(services, find_destination(services));
        planning.want(requirement);
        planning.planner.request.kernels.back().may_fall_back = false;
        planning.planner.request.depth = PlanRequest::Depth::releases;
        const Plan plan = planning.plan();
        choice = plan.outcome(plan.answers.front());
        if (!choice.known) {
            throw planning.explain(plan, plan.answers.front());
        }
    }
    const Release& release = choice.release();
    if (const Build* build = variant         ? release.find_build(*variant)
                             : choice.chosen ? release.find_build(choice.build().variant)
                                             : nullptr) {
        return {release.repo.to_string(), release.commit, build->variant,
                inspect_build(services, release, *build)};
    }
    Strings variants;
    for (const Build& build : release.builds) {
        variants.push_back(build.variant);
    }
    throw no_such_build(Errc::no_matching_build,
                        fmt::format("`{}` has no build {}", release.to_string(),
                                    variant ? "`" + *variant + "`" : "that fits this machine"),
                        variants);
}

}  // namespace khub
