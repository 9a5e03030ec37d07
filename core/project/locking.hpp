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
    /// Allows a signed pin to move to a release that is unsigned or has a different signer.
    bool accept_signer_change = false;
    /// The dependencies whose version must also fit the machine `here`. Their builds are fetched
    /// and checked with the `install` options.
    Strings must_fit_here;
    std::optional<Destination> here;
    InstallOptions install;
    /// If false, the other kernels' signatures are checked even when one kernel is refused.
    bool all_or_nothing = true;
};

struct PlannedLock {
    /// Has an answer for each dependency. An answer may be a refusal.
    Plan plan;
    /// For each dependency, the indexes of the plan's machines that it must fit.
    std::vector<std::vector<std::size_t>> machines;
};

/// The planning step of `make_lock`. `dependencies` need not be the project's own, but the targets
/// are.
PlannedLock plan_lock(Services& services, const Project& project,
                      const std::vector<ProjectDependency>& dependencies, const Lock* previous,
                      const std::optional<KernelsLock>& kernels_lock, const LockOptions& options);

struct MadeLock {
    Lock lock;
    /// Whether every dependency's pin came from `kernels.lock`.
    bool is_kernels_lock = false;
};

/// Computes the project's lock without saving it. A pin from `previous` or `kernels.lock` is kept
/// if the dependency allows it and it fits the targets. A hub is asked only about the rest.
MadeLock make_lock(Services& services, const Project& project, const Lock* previous,
                   const LockOptions& options = {});

/// The requirement that a project's dependency stands for, by the catalog's aliases.
Requirement requirement_of(Services& services, const Request& request);

/// The dependency that `name` refers to, as written or by its real id; nullptr if there is none.
const ProjectDependency* find_dependency(Services& services, const Project& project,
                                         const std::string& name);

/// Like `did_you_mean`, but also matches a name given without its owner.
std::string suggest_kernel(const std::string& name, const Strings& ids);

}  // namespace khub
