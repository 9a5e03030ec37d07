#pragma once

#include <optional>
#include <vector>

#include "format/spec.hpp"

namespace khub {

/// The versions to try, the highest first. Version 0 counts only when no other is allowed.
std::vector<int> versions_to_try(std::vector<int> offered, const VersionRange& allowed);

}  // namespace khub
