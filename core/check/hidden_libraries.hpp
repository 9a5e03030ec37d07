#pragma once

#include <string>

#include "base/verdict.hpp"
#include "binary/link_faults.hpp"

namespace khub {

struct PythonProcess;

/// For a missing symbol or version: a clause, starting with `; `, that names the library in
/// `LD_LIBRARY_PATH` that hides a library with that symbol or version. Empty if that is not the
/// cause. `fallback` must be what `group` was opened with.
std::string blame_library_path(const LinkFault& fault, const LoadGroup& group,
                               const LoaderModel& loader, const LoaderModel::Fallback& fallback);

/// `unproven` where a library in `LD_LIBRARY_PATH` hides the framework's own, and lacks a symbol
/// that the framework needs.
Judgement judge_hidden_framework_libraries(const PythonProcess& process);

}  // namespace khub
