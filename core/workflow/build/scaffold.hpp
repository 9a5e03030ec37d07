#pragma once

#include <string>

#include "base/files.hpp"
#include "format/repo_id.hpp"

namespace khub {

/// The values of `--framework`.
Strings scaffold_frameworks();

/// Makes `folder`, which must be absent or empty, a working kernel named `repo.name()`. It is one
/// of examples/ under that name, with a card and a CI workflow. Returns the files, sorted.
Strings scaffold_kernel(const fs::path& folder, const RepoId& repo, const std::string& framework);

}  // namespace khub
