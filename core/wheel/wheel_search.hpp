#pragma once

#include <string>
#include <vector>

#include "wheel/candidates.hpp"
#include "wheel/installer.hpp"

namespace khub {

/// What the sources have of one project. It may be moved, but a copy's wheels would point to the
/// original's sources.
struct WheelSearch {
    /// Asks all sources at once: `named`, or if there are none the installer's and the makers'.
    /// Throws if one fails that is not the catalog's.
    static WheelSearch run(HttpClient& http, InstallerSettings& installers,
                           std::vector<WheelSource> named, const std::string& project,
                           const WheelMakers& makers, const WheelStack& stack);

    std::vector<WheelSource> sources;
    std::vector<WheelCandidate> wheels;
    /// Of the sources that could not be asked.
    std::vector<Error> failures;
    /// Whether some index knows the project, perhaps only as source code.
    bool is_listed = false;
};

}  // namespace khub
