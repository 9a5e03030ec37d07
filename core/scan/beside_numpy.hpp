#pragma once

#include <vector>

#include "scan/library_examiner.hpp"

namespace khub {

/// Gives `unproven` to a package compiled against NumPy 1 if the environment has NumPy 2. Its
/// libraries' symbols resolve, since they call NumPy through a table, but asking for that table
/// fails at import.
Judgement judge_beside_numpy(const NativePackage& package,
                             const std::vector<LibraryFinding>& libraries,
                             const PythonEnvironment& python);

}  // namespace khub
