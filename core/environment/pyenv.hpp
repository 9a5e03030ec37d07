#pragma once

#include <optional>

#include "base/files.hpp"

namespace khub {

/// The interpreter that a shim of pyenv's would start, by pyenv's own rules and without running
/// anything. Nothing for any other script, or where pyenv would report an error.
std::optional<fs::path> behind_pyenv_shim(const fs::path& shim);

}  // namespace khub
