#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "environment/python_environment.hpp"

namespace khub {

/// Python reads this file of the install folder at every start. It puts the link folder on the
/// path, and has the `kernels` package answer from the plans that `khub sync` left. No distribution
/// owns it, so no installer removes it.
inline constexpr std::string_view startup_file_name = "khub.pth";

/// Makes the link folder, and the file that names it. True if anything was written.
bool write_startup_file(const PythonEnvironment& environment);
/// Removes both if the folder is empty.
void remove_unused_startup_file(const PythonEnvironment& environment);
/// Why Python would not find the links in `link_folder`, as a clause; empty if it does.
std::string startup_file_damage(const fs::path& install_folder, const fs::path& link_folder);

/// The plan that binds a project's lock in this environment; nothing if there is none.
std::optional<std::string> read_bound_plan(const PythonEnvironment& environment,
                                           const fs::path& project);
/// The projects that have one.
std::vector<fs::path> bound_projects(const PythonEnvironment& environment);
/// What is wrong with the code that applies such plans, as a clause; empty if nothing is, or
/// if there are no plans.
std::string hook_damage(const PythonEnvironment& environment);

/// Sets a project's plan, or removes it, and drops those of vanished projects. If all is in place
/// it writes nothing. The caller holds `lock_site`.
void bind_plan(const PythonEnvironment& environment, const fs::path& project,
               const std::optional<std::string>& plan);

}  // namespace khub
