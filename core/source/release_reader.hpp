#pragma once

#include <functional>

#include "hub/hub.hpp"
#include "source/services.hpp"
#include "source/source.hpp"

namespace khub {

inline constexpr std::size_t max_status_bytes = std::size_t{64} << 10;

struct ReleaseRequest {
    Services& services;
    const Hub& hub;
    const Store& store;
    const Advisories& advisories;
    const Reading& reading;
    /// Whether to read the commit's status file too.
    bool with_status = false;
    /// If a build will be fetched, this gets the variant that fits best by name, before the
    /// metadata arrives.
    std::function<void(const std::string&)> on_likely;
};

/// Fills in the builds and documents of `known`, whose commit must be set. If the release already
/// has its builds' names, they are not asked for again. Returns the status file, if one was wanted
/// and the commit has one.
///
/// A commit never changes, so what an install reads of it is remembered. An install whose build is
/// in the cache then asks the hub nothing here, unless its trust policy needs signatures.
std::optional<std::string> read_release(const ReleaseRequest& request, KnownRelease& known);
/// Drops what is remembered of a release, since its metadata has proved wrong.
void forget_release(const std::string& endpoint, const Release& release);

}  // namespace khub
