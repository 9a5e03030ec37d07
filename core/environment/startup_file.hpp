#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "environment/python_environment.hpp"

namespace khub {

/// A file in the install folder that Python reads at every start. It puts the link folder on
/// `sys.path`, and makes the `kernels` package use the plans that `khub sync` wrote. No
/// distribution owns the file, so no installer removes it.
inline constexpr std::string_view startup_file_name = "khub.pth";

/// Creates the link folder and the startup file. Returns true if anything was written.
bool write_startup_file(const PythonEnvironment& environment);
/// Removes the link folder and the startup file, if the link folder is empty.
void remove_unused_startup_file(const PythonEnvironment& environment);
/// Why Python would not find the links in `link_folder`, as a clause; empty if it does.
std::string startup_file_damage(const fs::path& install_folder, const fs::path& link_folder);

/// The plan that binds a project's lock in this environment; nothing if there is none.
std::optional<std::string> read_bound_plan(const PythonEnvironment& environment,
                                           const fs::path& project);
/// The projects that have a bound plan in this environment.
std::vector<fs::path> bound_projects(const PythonEnvironment& environment);
/// What is wrong with the import hook that applies bound plans, as a clause. Empty if the hook is
/// intact or there are no plans.
std::string hook_damage(const PythonEnvironment& environment);

/// Sets or removes a project's plan, and removes the plans of vanished projects. Writes nothing if
/// everything is already in place. The caller holds `lock_site`.
void bind_plan(const PythonEnvironment& environment, const fs::path& project,
               const std::optional<std::string>& plan);

}  // namespace khub
