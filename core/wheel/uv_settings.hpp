#pragma once

#include <string>
#include <string_view>

#include "wheel/installer.hpp"

namespace khub {

/// Where uv, started in `folder`, is set to look for `project`, in its order. uv has no command
/// that prints this, so its variables and files are read. The `[pip]` table counts unless
/// `is_uv_add`.
InstallerSources read_uv_sources(const fs::path& folder, const std::string& project,
                                 bool is_uv_add);

/// As pip and uv read a switch: `1`, `true`, `yes`, `on`.
bool is_true_word(std::string_view word);

}  // namespace khub
