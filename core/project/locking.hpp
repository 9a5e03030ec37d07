#pragma once

#include <optional>
#include <string>

#include "install/build_checker.hpp"
#include "project/lock_plan.hpp"
#include "project/project.hpp"

namespace khub {

struct LockOptions {
    /// Moves every pin that can move.
    bool update_all = false;
    /// The dependencies and locked kernels whose pins may move.
    Strings update;
    /// Allows a new pin that is unsigned, or signed by another, where the old one was signed.
    bool accept_signer_change = false;
    /// The dependencies whose version must also fit the machine `here`, whose builds are fetched
    /// and checked as `install` says.
    Strings must_fit_here;
    std::optional<Destination> here;
    InstallOptions install;
    /// False has the other kernels' signatures checked even when one kernel is refused.
    bool all_or_nothing = true;
};

struct PlannedLock {
    /// It has an answer for each dependency, which may be a refusal.
    Plan plan;
    /// For each dependency, the machines of the plan that it must fit.
    std::vector<std::vector<std::size_t>> machines;
};

/// The first step of `make_lock`, for any dependencies on the project's targets.
PlannedLock plan_lock(Services& services, const Project& project,
                      const std::vector<ProjectDependency>& dependencies, const Lock* previous,
                      const std::optional<KernelsLock>& kernels_lock, const LockOptions& options);

struct MadeLock {
    Lock lock;
    /// Whether `kernels.lock` gave the pin of every dependency.
    bool is_kernels_lock = false;
};

/// Locks the project, and writes nothing to it. A pin of `previous` or of `kernels.lock` stays
/// while the dependency allows it and it fits the targets; only for the others is a hub asked.
MadeLock make_lock(Services& services, const Project& project, const Lock* previous,
                   const LockOptions& options = {});

/// The requirement that a project's dependency stands for, by the catalog's aliases.
Requirement requirement_of(Services& services, const Request& request);

/// The project's dependency that `name` means, as written or by its real id; nullptr if none.
const ProjectDependency* find_dependency(Services& services, const Project& project,
                                         const std::string& name);

/// As `did_you_mean`, which also knows a name that lacks its owner.
std::string suggest_kernel(const std::string& name, const Strings& ids);

}  // namespace khub
