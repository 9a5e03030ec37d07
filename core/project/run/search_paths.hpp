#pragma once

#include <string>
#include "base/files.hpp"

namespace khub {

/// The value of a variable such as `PATH`, with `folder` first.
std::string search_path_with(const char* variable, const fs::path& folder);
/// Where the Python package `khub` is installed beside this program.
fs::path python_files_folder();

}  // namespace khub
