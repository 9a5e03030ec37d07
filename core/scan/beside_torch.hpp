#pragma once

#include <vector>

#include "scan/library_examiner.hpp"

namespace khub {

/// Adds what holds of a package because of the environment's Torch: that it is Torch, that Torch
/// does not load, or that it was built for another Torch. The last is put first, as the cause.
void judge_beside_torch(Judgement& judgement, const NativePackage& package,
                        const std::vector<LibraryFinding>& libraries,
                        const LibraryExaminer& examiner);

}  // namespace khub
