#pragma once

#include <optional>
#include <vector>

#include "environment/python_environment.hpp"
#include "scan/report.hpp"
#include "scan/scan_target.hpp"

namespace khub {

/// Judges every distribution with native code, and khub's kernels, sorted by name. The answer for
/// an environment of this machine is kept until something that it rests on changes. `interpreter`
/// reads the Python code of a package that has a failing library.
std::vector<PackageReport> scan_environment(Services& services, const ScanTarget& target,
                                            const PythonEnvironment& python,
                                            const std::optional<fs::path>& interpreter);

}  // namespace khub
