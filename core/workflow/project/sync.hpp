#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/verdict.hpp"
#include "workflow/project/project.hpp"

namespace khub {

/// A locked build that is in the store.
struct SyncedKernel {
    RepoId repo;
    std::optional<int> version;
    /// As in `Release`.
    std::string revision;
    std::string commit;
    std::string variant;
    /// The build's folder.
    fs::path path;
    Verdict verdict = Verdict::yes;
    /// The project's names for it, as written; none if only another kernel needs it.
    Strings names;
    /// The ids that redirect to it, by which programs may still ask.
    std::vector<RepoId> former_ids;
};

struct SyncOptions {
    LockMode mode = LockMode::refresh;
    /// Also fetches the builds that this machine does not need.
    bool all_variants = false;
};

struct SyncResult {
    std::vector<SyncedKernel> kernels;
    /// Dependencies whose `targets` or `when` leave this machine out, by their locked ids.
    std::vector<RepoId> skipped;
    /// The Python names of the links that were removed.
    Strings unlinked;
    /// Whether anything was fetched or linked.
    bool changed = false;
};

/// Installs the locked builds for each `--target`, or else for this machine. With nothing to do it
/// opens no socket and writes nothing.
SyncResult sync_project(Services& services, const Project& project,
                        const SyncOptions& options = {});

}  // namespace khub
