#pragma once

#include <optional>
#include <string>

#include "author/build/kernel_source.hpp"
#include "base/reporter.hpp"

namespace khub {

struct MigrationRequest {
    /// Absent: edition 5, or the manifest's own if that is newer.
    std::optional<int> edition;
    /// For a manifest that has none; editions from 4 on need one.
    std::optional<std::string> license;
    bool dry_run = false;
};

struct Migration {
    int edition = 0;
    bool changed = false;
    std::string text;
};

/// Rewrites the folder's `build.toml`. Throws `Errc::invalid_input`, and changes nothing, when the
/// edition cannot say all that the manifest says.
Migration migrate_manifest(const KernelSource& source, const MigrationRequest& request,
                           Reporter& reporter);

}  // namespace khub
