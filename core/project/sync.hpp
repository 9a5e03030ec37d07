#pragma once

#include <vector>

#include "install/installer.hpp"
#include "project/project.hpp"

namespace khub {

struct SyncOptions {
    LockMode mode = LockMode::refresh;
    /// Also fetches the builds that this machine does not need.
    bool all_variants = false;
    InstallOptions install;
};

struct SyncResult {
    /// Each build once. `Link::names` has the project's names for it.
    std::vector<InstalledKernel> kernels;
    /// Dependencies whose `targets` or `when` leave this machine out, by their locked ids.
    std::vector<RepoId> skipped;
    /// The lower-case ids of the locked kernels that no destination got.
    Strings pinned_for_others;
    /// The Python names of the links that were removed.
    Strings unlinked;
};

/// Installs the locked builds for each `--target`, or else for this machine. With nothing to do it
/// opens no socket and writes nothing.
SyncResult sync_project(Services& services, const Project& project,
                        const SyncOptions& options = {});

/// Like `sync_project`, for a lock that need not be on disk yet.
SyncResult sync_lock(Services& services, const Project& project, const Lock& lock,
                     const SyncOptions& options);

/// Removes the project's links to kernels that `lock` does not have, and returns their Python
/// names.
Strings unlink_unlocked(Services& services, const Project& project, const Lock& lock);

}  // namespace khub
