#pragma once

#include <string>
#include <string_view>

#include "wheel/installer.hpp"

namespace khub {

/// The sources that uv would search for `project` when run in `folder`, in uv's order. No uv
/// command prints them, so this reads uv's variables and files. `is_uv_add` ignores the `[pip]`
/// table.
InstallerSources read_uv_sources(const fs::path& folder, const std::string& project,
                                 bool is_uv_add);

/// Whether pip and uv read the word as true: `1`, `true`, `yes`, `on`.
bool is_true_word(std::string_view word);

}  // namespace khub
