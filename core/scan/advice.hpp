#pragma once

#include <string>

#include "scan/library_examiner.hpp"
#include "scan/report.hpp"

namespace khub {

/// Puts the reasons that decide the verdict first, and sets `fix` by the first one's topic. For a
/// distribution that needs another build, it names `khub pick`.
void advise(PackageReport& report, const LibraryExaminer& examiner, bool is_distribution);

}  // namespace khub
