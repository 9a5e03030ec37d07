#pragma once

#include <string>

#include "scan/library_examiner.hpp"
#include "scan/report.hpp"

namespace khub {

/// Puts the reasons that decide the verdict first, and sets `fix` by the first one's topic.
void advise(PackageReport& report, const LibraryExaminer& examiner);

}  // namespace khub
