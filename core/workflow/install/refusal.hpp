#pragma once

#include <optional>
#include <string>
#include <vector>

#include "workflow/releases.hpp"

namespace khub {

/// The error for a release none of whose builds can be taken, with each obstacle named once.
Error no_build_error(const Release& release, const std::vector<Candidate>& candidates,
                     const Machine& machine);

/// Adds what the hub has that does run: other versions of the kernel, and related kernels. A hub
/// that fails here leaves the error as it is.
Error with_ways_on(Services& services, const Error& error, const Release& refused,
                   const Machine& machine, const std::optional<std::string>& hub_name);

/// The refusal of an offline run, with what the cache does hold of the kernel.
Error not_cached_error(Services& services, const Store& store, const Requirement& requirement,
                       const Machine& machine);

/// Where the hub was out of reach and the cache has a build that fits, says so.
Error with_cached_way_on(Services& services, const Error& error, const Store& store,
                         const Requirement& requirement, const Machine& machine);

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
