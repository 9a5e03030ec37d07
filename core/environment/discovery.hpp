#pragma once

#include <optional>

#include "base/files.hpp"

namespace khub {

// These functions return an absolute path whose last symlink is not resolved, and throw
// `Errc::usage`.

/// The interpreter that a user means by a folder, a file, a name in `PATH` or a version (`3.12`).
fs::path interpreter_at(const fs::path& path);

/// The active environment's interpreter, else that of the `.venv` nearest to `folder`.
std::optional<fs::path> active_interpreter(const fs::path& folder);
/// `active_interpreter`, else the first Python in `PATH`.
std::optional<fs::path> default_interpreter(const fs::path& folder);

/// `uvx khub` puts a throwaway environment, with khub and a Python in it, first in `PATH`. This
/// removes that entry, so that the user's own Python is found. Call it before any thread starts.
void drop_uvx_environment();

}  // namespace khub
