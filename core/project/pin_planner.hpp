#pragma once

#include <set>

#include "install/build_checker.hpp"
#include "project/project.hpp"

namespace khub {

/// Plans a new lock. A pin from the old lock, else from `kernels.lock`, is kept if it still fits. A
/// hub is asked only about the rest.
class PinPlanner {
public:
    /// The locks must outlive this object. Either may be nullptr.
    PinPlanner(Services& services, const std::vector<Destination>& destinations,
               const Lock* previous, const KernelsLock* kernels_lock,
               BuildCheckOptions options = {});
    PinPlanner(const PinPlanner&) = delete;
    PinPlanner& operator=(const PinPlanner&) = delete;

    /// Allows the repository's pins to move.
    void let_go(const RepoId& repo) { let_go_.insert(to_lower(repo.to_string())); }
    /// Adds a dependency whose release must fit the destinations at these indexes. The first choice
    /// in its answer is for `any_machine`.
    void want(const ProjectDependency& dependency, std::vector<std::size_t> machines);
    /// See `PlanRequest::all_or_nothing`.
    Plan plan(bool all_or_nothing = true);

    /// Whether the pin comes from `kernels.lock`.
    [[nodiscard]] static bool is_from_kernels_lock(const Choice& choice);

private:
    [[nodiscard]] const LockedKernel* previous_pin(const Requirement& requirement) const;
    [[nodiscard]] std::optional<KnownRelease> kernels_lock_pin(const Requirement& requirement,
                                                               Source& hub) const;
    void find_replacements();

    Services& services_;
    Planner planner_;
    bool has_destinations_;
    const Lock* previous_;
    std::optional<LockIndex> index_;
    const KernelsLock* kernels_lock_;
    std::set<std::string> let_go_;
    /// The project's dependencies, by their requirements.
    std::map<std::string, ProjectDependency> requests_;
};

}  // namespace khub
