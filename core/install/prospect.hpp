#pragma once

#include <optional>
#include <string>
#include <vector>
#include "install/releases/releases.hpp"

namespace khub {

/// The best release of a requirement that has a usable build, and that build. It judges names and
/// metadata, and downloads nothing else.
struct Prospect {
    Offer offer;
    std::vector<Candidate> candidates;
    /// The release that was passed over for this lower one, if any was.
    std::optional<std::string> passed_over;

    /// nullptr if none fits; `offer` is then the highest release.
    [[nodiscard]] const Candidate* best() const;
};
class BuildChooser;
/// With a `chooser`, what it recalls of the builds' files counts too.
Prospect find_prospect(Services& services, const Requirement& requirement, const Machine& machine,
                       const std::optional<std::string>& hub_name, bool read_all_metadata = false,
                       const BuildChooser* chooser = nullptr);

/// A sentence for each kernel that the build needs, directly or not, and that cannot be had here.
Strings unmet_dependencies(Services& services, const Build& build, const Machine& machine);

}  // namespace khub
