#pragma once

#include <vector>

#include "pages/release_view.hpp"

namespace khub::registry {

/// A table for the template, with a row per framework version and a column per backend and
/// toolkit. Each cell lists the platforms that are built.
Value build_grid(const std::vector<BuildView>& builds);

}  // namespace khub::registry
