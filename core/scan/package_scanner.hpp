#pragma once

#include <optional>
#include <vector>

#include "scan/library_examiner.hpp"
#include "scan/package_verdict.hpp"

namespace khub {

/// Examines all the libraries of `packages` in parallel, and returns a verdict for each package, in
/// order and without advice.
std::vector<PackageVerdict> scan_packages(Services& services,
                                          const std::vector<NativePackage>& packages,
                                          const LibraryExaminer& examiner,
                                          const std::optional<fs::path>& interpreter);

/// Finds a Python on this machine for reading Python code: that of `preferred` (which may be
/// nullptr), else the first in `PATH`. It never picks a program inside `scanned`, which is
/// untrusted.
std::optional<fs::path> find_reading_python(const PythonEnvironment* preferred,
                                            const fs::path& scanned = {});

}  // namespace khub
