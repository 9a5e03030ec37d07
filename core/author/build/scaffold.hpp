#pragma once

#include <optional>
#include <string>

#include "base/files.hpp"
#include "format/repo_id.hpp"

namespace khub {

/// The values of `--framework`.
Strings scaffold_frameworks();

/// Makes the folder `name`, which must be absent or empty, a working kernel. It is one of examples/
/// under that name, with a card and a CI workflow. Without `repo`, nothing in it says where it is
/// published. Returns the files, sorted.
Strings scaffold_kernel(const std::string& name, const std::optional<RepoId>& repo,
                        const std::string& framework);

}  // namespace khub
