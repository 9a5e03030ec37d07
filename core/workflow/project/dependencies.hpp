#pragma once

#include <vector>

#include "format/spec.hpp"
#include "workflow/project/project.hpp"

namespace khub {

struct AddOptions {
    /// Names of the project's targets that the dependencies are limited to.
    Strings targets;
    bool alias = false;
    /// Whether to install too.
    bool sync = true;
};

/// Adds or changes dependencies and locks them. It makes `khub.toml` in the working folder if there
/// is no project, and changes no file if it fails.
void add_dependencies(Services& services, const std::vector<Spec>& specs,
                      const AddOptions& options);

}  // namespace khub
