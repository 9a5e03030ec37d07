#pragma once

#include <vector>

#include "scan/library_examiner.hpp"

namespace khub {

/// `unproven` for a package that was compiled against NumPy 1 and would run beside NumPy 2. Its
/// libraries link, since they reach NumPy through a table, and fail when they ask for that table.
Judgement judge_beside_numpy(const NativePackage& package,
                             const std::vector<LibraryFinding>& libraries,
                             const PythonEnvironment& python);

}  // namespace khub
