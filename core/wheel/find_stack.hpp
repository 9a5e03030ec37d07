#pragma once

#include "scan/scan_file.hpp"
#include "wheel/wheel_stack.hpp"

namespace khub {

/// The Python and Torch that the target names, else those of the current environment. Throws
/// `Errc::usage` if no Python is known.
WheelStack find_wheel_stack(Services& services, const ScanTarget& target,
                            const Neighbourhood& around);

/// Torch's version as installers see it, which may lack the local part that Torch itself reports.
std::optional<PackageVersion> installed_torch_version(const PythonEnvironment& python);

}  // namespace khub
