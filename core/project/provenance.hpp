#pragma once

#include <map>
#include <string>

#include "project/project.hpp"

// A lock pins the hash of each build's `metadata.json`, and with it the licence and URLs there.

namespace khub {

struct Plan;

struct Provenance {
    /// `unknown_license` if none is stated.
    std::string license;
    /// URLs as the publisher wrote them; empty if there is none.
    std::string source;
    std::string upstream;
};

/// Keyed by `Build::metadata_sha256`, which is empty for a build without metadata.
using Provenances = std::map<std::string, Provenance>;

/// Reads the provenance of every locked build from earlier runs' memos, the cache, or else the hub.
Provenances read_provenances(Services& services, const Project& project, const Lock& lock);

/// Saves the provenances seen while planning a lock, so that `read_provenances` need not ask the
/// hub.
void remember_provenances(const Plan& plan);

/// Throws `Errc::untrusted` if `[trust]` lists licences and a locked build's is not among them.
void require_allowed_licenses(Services& services, const Project& project, const Lock& lock);

}  // namespace khub
