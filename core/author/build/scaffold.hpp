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

/// Makes the folder `name`, which must be absent or empty, a working kernel. It is one of examples/
/// under that name, with a card and a CI workflow. Without `repo`, nothing in it says where it is
/// published. Returns the files, sorted.
Strings scaffold_kernel(const std::string& name, const std::optional<RepoId>& repo,
                        const std::string& framework);

struct MigrationRequest {
    /// Absent: the newest, which is the only one that kernel-builder's Nix build takes.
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
