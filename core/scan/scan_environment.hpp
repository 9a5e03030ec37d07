#pragma once

#include <optional>
#include <vector>

#include "environment/python_environment.hpp"
#include "scan/report.hpp"
#include "scan/scan_target.hpp"

namespace khub {

/// Judges khub's kernels and every distribution with native code, sorted by name. For an
/// environment on this machine, the result is cached until one of its inputs changes. `interpreter`
/// reads the Python code of packages that have a failing library.
std::vector<PackageReport> scan_environment(Services& services, const ScanTarget& target,
                                            const PythonEnvironment& python,
                                            const std::optional<fs::path>& interpreter);

}  // namespace khub
