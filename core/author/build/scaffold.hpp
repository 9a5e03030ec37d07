#pragma once

#include <optional>
#include <string>

#include "author/build/kernel_source.hpp"
#include "base/error.hpp"
#include "base/files.hpp"
#include "format/spec.hpp"

namespace khub {

/// The values of `--framework`.
Strings scaffold_frameworks();

/// Creates a working kernel in the folder `name`, which must be absent or empty. The kernel is a
/// renamed copy from examples/, plus a card and a CI workflow. Without `repo`, no file says where
/// it is published. Returns the files, sorted.
Strings scaffold_kernel(const std::string& name, const std::optional<RepoId>& repo,
                        const std::string& framework);

struct MigrationRequest {
    /// Defaults to the newest edition, the only edition that kernel-builder's Nix build accepts.
    std::optional<int> edition;
    /// For a manifest without a licence, which editions from 4 on require.
    std::optional<std::string> license;
    bool dry_run = false;
};

struct Migration {
    int edition = 0;
    bool changed = false;
    std::string text;
};

/// Rewrites the folder's `build.toml`. Throws `Errc::invalid_input`, and changes nothing, if the
/// edition cannot express everything in the manifest.
Migration migrate_manifest(const KernelSource& source, const MigrationRequest& request,
                           Reporter& reporter);

}  // namespace khub
