#pragma once

#include <vector>

#include "project/project.hpp"
#include "store/receipt.hpp"

namespace khub {

struct BundleOptions {
    LockMode mode = LockMode::refresh;
    bool all_variants = false;
};

/// Writes the lock, the advisories and the builds for each `--target`, else for the project's
/// targets, else for this machine. Returns the builds.
std::vector<Receipt> create_bundle(Services& services, const Project& project,
                                   const fs::path& destination, const BundleOptions& options);

struct ImportedBundle {
    std::vector<Receipt> builds;
    /// The project had no lock, and now has the bundle's.
    bool wrote_lock = false;
};

/// Verifies every build, also against the project's own lock, before it puts any in the store.
ImportedBundle import_bundle(Services& services, const fs::path& archive);

}  // namespace khub
