#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "install/linking.hpp"
#include "source/services.hpp"

namespace khub {

/// Tells the `kernels` package which builds to load. packaging/python/khub/_loader/plan.py reads
/// it.
struct RunPlan {
    /// An entry has the mode `copy` only if its copies exist, because a sync then checked the
    /// copies and not the store.
    std::vector<Link> kernels;
    /// The lower-case ids of the kernels that the lock pins only for other machines.
    Strings for_others;
    bool strict = false;
    /// The file in which requests for unlocked kernels are recorded.
    std::optional<std::string> requests_file;

    static RunPlan of(Services& services, const std::vector<InstalledKernel>& kernels,
                      Strings for_others);

    /// The links' locations are written relative to `base`, if it is given.
    [[nodiscard]] std::string to_text(const PythonEnvironment* python,
                                      const fs::path& base = {}) const;
};

/// Makes every Python process in the environment use this plan, unless the environment is
/// read-only.
void bind_lock(const PythonEnvironment& python, const fs::path& project, const RunPlan& plan);
/// Removes the kernels that are no longer wanted from the project's plan.
void unbind_kernels(const PythonEnvironment& python, const fs::path& project,
                    const std::function<bool(const RepoId&)>& is_unwanted);
/// The builds in the project's plan; nothing if the plan is missing or damaged.
std::optional<std::set<BuildKey>> bound_builds(const PythonEnvironment& python,
                                               const fs::path& project);

}  // namespace khub
