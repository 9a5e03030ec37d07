#pragma once

#include <string>

#include "scan/library_examiner.hpp"
#include "scan/report.hpp"

namespace khub {

/// Puts the reasons that decide the verdict first, and sets `fix` from the first reason's topic. If
/// a distribution needs another build, the fix suggests `khub pick`.
void advise(PackageReport& report, const LibraryExaminer& examiner, bool is_distribution);

}  // namespace khub
