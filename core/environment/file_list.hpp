#pragma once

#include <string>
#include <string_view>

#include "base/files.hpp"
#include "base/text.hpp"

namespace khub {

/// The file that lists files' sizes, times and hashes. There is one in each package, and one beside
/// each copy of a build.
inline constexpr std::string_view file_list_name = "khub-files";

/// The text of a file list for `paths`, which are relative to `folder`.
std::string list_with_hashes(const fs::path& folder, const Strings& paths);

/// How the files in `folder` differ from its file list, as a clause, or empty. A file is hashed
/// only if its time changed or `hash_all` is set. The results are saved in the list, if it is
/// writable.
std::string listed_files_damage(const fs::path& folder, bool hash_all = false);

/// Empty for a file that cannot be read.
std::string content_of(const fs::path& file);

}  // namespace khub
