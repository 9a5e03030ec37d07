#pragma once

#include <vector>

#include "scan/library_examiner.hpp"

namespace khub {

/// Adds the reasons that involve the environment's Torch: the package is Torch itself, Torch does
/// not load, or the package was built for another Torch. These go first, as the root cause.
void judge_beside_torch(Judgement& judgement, const NativePackage& package,
                        const std::vector<LibraryFinding>& libraries,
                        const LibraryExaminer& examiner);

}  // namespace khub
