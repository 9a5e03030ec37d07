#pragma once

#include <optional>
#include <vector>

#include "scan/library_examiner.hpp"
#include "scan/package_verdict.hpp"

namespace khub {

/// Examines all the libraries of `packages` on every core, and gives a verdict for each package, in
/// their order and without advice.
std::vector<PackageVerdict> scan_packages(Services& services,
                                          const std::vector<NativePackage>& packages,
                                          const LibraryExaminer& examiner,
                                          const std::optional<fs::path>& interpreter);

/// A Python of this machine, to read Python code with: that of `preferred`, which may be nullptr,
/// else the first in `PATH`. It is never one that lies in `scanned`.
std::optional<fs::path> find_reading_python(const PythonEnvironment* preferred,
                                            const fs::path& scanned = {});

}  // namespace khub
