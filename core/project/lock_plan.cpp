#include "project/lock_plan.hpp"

#include <fmt/format.h>

#include "project/fleet.hpp"
#include "project/locking.hpp"
#include "select/refusal.hpp"
#include "source/hub_source.hpp"
#include "source/local_sources.hpp"

namespace khub {

LockPlanner::LockPlanner(Services& services, const Project& project, const Lock& lock,
                         std::vector<Destination> destinations, const InstallOptions& options)
    : planner(make_planner(services, destinations, {options, use_by(project), Effort::fetch})),
      services_(services),
      project_(project),
      lock_(lock),
      index_(lock),
      destinations_(std::move(destinations)) {}

WantedKernel LockPlanner::wanted(const LockedRequest& locked, std::size_t machine) {
    const Requirement requirement = requirement_of(services_, locked.request);
    roots_[requirement.to_string()] = index_.kernel_for(locked.request.name);
    const auto find_pin = [this](const Requirement& asked) {
        const auto root = roots_.find(asked.to_string());
        const LockedKernel* kernel = root != roots_.end() ? root->second : index_.kernel_for(asked);
        if (kernel == nullptr) {
            throw Error(Errc::integrity,
                        fmt::format("a locked build depends on `{}`, which the lock leaves out",
                                    asked.to_string()))
                .with_hint("restore the lock from version control, or run `khub update`");
        }
        return KnownRelease{kernel->release};
    };
    // Under `--frozen` the project may no longer have it.
    const ProjectDependency* dependency = project_.file().find_dependency(locked.request.name);
    const auto hub = services_.hub_source(dependency != nullptr ? dependency->hub : std::nullopt);
    return {requirement,
            {planner.add(std::make_shared<LockSource>("lock for " + hub->id(), hub->store(),
                                                      hub.get(), find_pin, true))},
            {machine}};
}

Plan LockPlanner::plan_for_machines() {
    Fleet fleet(services_, lock_.targets);
    wants.clear();
    planner.request.kernels.clear();
    for (std::size_t machine = 0; machine < destinations_.size(); ++machine) {
        for (const LockedRequest& locked : lock_.requests) {
            if (fleet.applies(locked.request, destinations_[machine].machine)) {
                wants.push_back({&locked, machine});
                planner.request.kernels.push_back(wanted(locked, machine));
            }
        }
    }
    return planner.plan();
}

std::vector<FetchedBuild> LockPlanner::fetch_everything() {
    planner.request.kernels.clear();
    for (const LockedRequest& locked : lock_.requests) {
        planner.request.kernels.push_back(wanted(locked, any_machine));
    }
    planner.request.all_or_nothing = false;
    const Plan plan = planner.plan();
    planner.request.all_or_nothing = true;
    std::vector<FetchedBuild> fetched;
    for (const Choice& choice : plan.choices) {
        if (choice.failure) {
            throw refusal_error(plan, choice);
        }
        for (const PlannedBuild& build : choice.builds) {
            if (build.is_refused_for(veto_topic::trust)) {
                throw Error(*build.finding->refusal);
            }
            if (build.usable() && build.finding) {
                fetched.push_back({planner.source(choice.source).store(), build.finding});
            } else if (!build.usable()) {
                services_.reporter().warning(
                    fmt::format("leaving out `{}` ({}): {}", choice.release().to_string(),
                                build.variant, build.judgement.texts(Verdict::no).front()));
            }
        }
    }
    return fetched;
}

std::vector<Destination> project_destinations(Services& services, const Lock& lock, Effort effort) {
    if (!services.settings().options().targets.empty() || lock.targets.empty()) {
        return find_destinations(services, effort);
    }
    std::vector<Destination> destinations;
    for (Machine& machine : Fleet(services, lock.targets).machines()) {
        destinations.push_back(destination_for_target(services, std::move(machine), effort));
    }
    return destinations;
}

BuildUse use_by(const Project& project) {
    const bool has_only_theirs =
        !is_file(project.lock_path()) && is_file(project.kernels_lock_path());
    return {BuildUse::Kind::project,
            has_only_theirs ? project.kernels_lock_path() : project.lock_path()};
}

}  // namespace khub
