#pragma once

#include <string>
#include <vector>

#include "wheel/candidates.hpp"
#include "wheel/installer.hpp"

namespace khub {

/// What the sources offer for one project. Move it but do not copy it: a copy's wheels would point
/// to the original's sources.
struct WheelSearch {
    /// Asks the sources in parallel: `named` if there are any, else the installer's and the
    /// makers'. Throws if a source fails, unless that source came from the catalog.
    static WheelSearch run(HttpClient& http, InstallerSettings& installers,
                           std::vector<WheelSource> named, const std::string& project,
                           const WheelMakers& makers, const WheelStack& stack);

    std::vector<WheelSource> sources;
    std::vector<WheelCandidate> wheels;
    /// The errors of the sources that could not be read.
    std::vector<Error> failures;
    /// Whether some index knows the project, perhaps only as source code.
    bool is_listed = false;
};

}  // namespace khub
