#pragma once

#include <map>
#include <string>

#include "project/project.hpp"

// A lock pins each build's `metadata.json` by its hash, and so also what that says of the build.

namespace khub {

struct Plan;

struct Provenance {
    /// `unknown_license` if none is stated.
    std::string license;
    /// URLs as the publisher wrote them; empty if there is none.
    std::string source;
    std::string upstream;
};

/// By `Build::metadata_sha256`, which is empty for a build without metadata.
using Provenances = std::map<std::string, Provenance>;

/// For every build of the lock: from what earlier runs kept, the cache, or else the hub.
Provenances read_provenances(Services& services, const Project& project, const Lock& lock);

/// Keeps what the hub said while a lock was planned, so that `read_provenances` need not ask.
void remember_provenances(const Plan& plan);

/// Throws `Errc::untrusted` if `[trust]` lists licences, and a locked build has another.
void require_allowed_licenses(Services& services, const Project& project, const Lock& lock);

}  // namespace khub
