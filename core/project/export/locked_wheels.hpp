#pragma once

#include <vector>

#include "project/project.hpp"

namespace khub {

/// Writes a wheel into `folder` for each build that the project's machines take, and returns them.
std::vector<fs::path> export_locked_wheels(Services& services, const Project& project,
                                           const Lock& lock, const fs::path& folder);

}  // namespace khub
