#pragma once

#include <optional>
#include <vector>

#include "catalog/catalog.hpp"
#include "scan/library_examiner.hpp"
#include "scan/report.hpp"

namespace khub {

struct PackageVerdict {
    PackageReport report;
    /// The Python files that it rests on.
    std::vector<fs::path> consulted;
    /// False if a failure to find something out went into it.
    bool is_lasting = true;
};

/// Weighs what a package's libraries showed by what its import reaches. `interpreter` is a Python
/// of this machine, which is started only if a library fails.
PackageVerdict judge_package(const NativePackage& package, std::vector<LibraryFinding> libraries,
                             const DistributionHabits& habits, const LibraryExaminer& examiner,
                             const std::optional<fs::path>& interpreter);

}  // namespace khub
