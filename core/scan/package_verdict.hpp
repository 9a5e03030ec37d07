#pragma once

#include <optional>
#include <vector>

#include "catalog/catalog.hpp"
#include "scan/library_examiner.hpp"
#include "scan/report.hpp"

namespace khub {

struct PackageVerdict {
    PackageReport report;
    /// The Python files that the verdict depends on.
    std::vector<fs::path> consulted;
    /// False if some check could not be completed, so the verdict must not be cached.
    bool is_lasting = true;
};

/// Combines the findings on a package's libraries, weighted by whether importing the package loads
/// them. `interpreter` is a Python on this machine, and is started only if a library fails.
PackageVerdict judge_package(const NativePackage& package, std::vector<LibraryFinding> libraries,
                             const DistributionHabits& habits, const LibraryExaminer& examiner,
                             const std::optional<fs::path>& interpreter);

}  // namespace khub
