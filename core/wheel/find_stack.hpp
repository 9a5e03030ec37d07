#pragma once

#include "scan/scan_file.hpp"
#include "wheel/wheel_stack.hpp"

namespace khub {

/// What the target names, and the current environment's Python and Torch where it names none.
/// Throws `Errc::usage` if no Python is known.
WheelStack find_wheel_stack(Services& services, const ScanTarget& target,
                            const Neighbourhood& around);

/// The version of Torch as installers see it, which may lack the local part of Torch's own.
std::optional<PackageVersion> installed_torch_version(const PythonEnvironment& python);

}  // namespace khub
