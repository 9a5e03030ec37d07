#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "install/linking.hpp"
#include "source/services.hpp"

namespace khub {

/// What the `kernels` package answers from; packaging/python/khub/_loader/plan.py reads it.
struct RunPlan {
    /// With copies only where they exist: a sync has then checked those, and not the store.
    std::vector<Link> kernels;
    /// The ids, in lower case, of all that the lock pins only for other machines.
    Strings for_others;
    bool strict = false;
    /// Where requests for other kernels are noted.
    std::optional<std::string> requests_file;

    static RunPlan of(Services& services, const std::vector<InstalledKernel>& kernels,
                      Strings for_others);

    /// The links' places are written relative to `base`, if one is given.
    [[nodiscard]] std::string to_text(const PythonEnvironment* python,
                                      const fs::path& base = {}) const;
};

/// Has every Python of the environment answer from this plan, where that may be written.
void bind_lock(const PythonEnvironment& python, const fs::path& project, const RunPlan& plan);
/// Takes out of the project's plan the kernels that are no longer wanted.
void unbind_kernels(const PythonEnvironment& python, const fs::path& project,
                    const std::function<bool(const RepoId&)>& is_unwanted);
/// The builds that the project's plan gives; nothing if it has none, or a damaged one.
std::optional<std::set<BuildKey>> bound_builds(const PythonEnvironment& python,
                                               const fs::path& project);

}  // namespace khub
