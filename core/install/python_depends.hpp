#pragma once

#include "environment/python_environment.hpp"
#include "source/services.hpp"

namespace khub {

/// The packages that these `python-depends` names stand for and that the environment lacks. A name
/// that the catalog does not know gets a warning, and is never passed to pip.
Strings missing_python_packages(Services& services, const PythonEnvironment& python,
                                const Strings& names);

/// Adds the names of the packages that the alias of this kernel needs beyond the kernel's own.
void add_depends_of_alias(Strings& names, Services& services, const RepoId& repo);

/// Runs pip or uv for the missing packages if `may_install`, else warns with the command to run.
/// Returns whether any were installed.
bool provide_python_packages(Services& services, const PythonEnvironment& python,
                             const Strings& names, bool may_install);

/// Warns if the environment's `kernels` package is older than the `kernels-minver` of the build in
/// `folder`. `kernel` names the build in the warning.
void check_kernels_package(Reporter& reporter, const PythonEnvironment& python,
                           std::string_view kernel, const fs::path& folder);

}  // namespace khub
