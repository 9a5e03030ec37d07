#pragma once

#include "environment/python_environment.hpp"
#include "source/services.hpp"

namespace khub {

/// The packages that these names of `python-depends` stand for, and that the environment lacks. A
/// name that the catalog does not know is a warning, and never reaches pip.
Strings missing_python_packages(Services& services, const PythonEnvironment& python,
                                const Strings& names);

/// Adds the names of the packages that the alias of this kernel needs beyond the kernel's own.
void add_depends_of_alias(Strings& names, Services& services, const RepoId& repo);

/// Runs pip or uv for the missing packages, or else warns with the command that would.
/// Returns whether any were added.
bool provide_python_packages(Services& services, const PythonEnvironment& python,
                             const Strings& names, bool may_install);

/// Warns if the environment has a `kernels` package that is older than the `kernels-minver` of the
/// build in `folder`, which `kernel` names.
void check_kernels_package(Reporter& reporter, const PythonEnvironment& python,
                           std::string_view kernel, const fs::path& folder);

}  // namespace khub
