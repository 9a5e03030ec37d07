#pragma once

#include <optional>
#include <string>
#include <vector>

#include "install/releases/releases.hpp"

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

}  // namespace khub
