#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/error.hpp"
#include "base/file_lock.hpp"
#include "format/lock.hpp"
#include "project/locking.hpp"

namespace khub {

/// `v2 (b81d0e4c55)`.
std::string describe_pin(const Release& release);

/// A pin that was added, moved or removed.
struct PinChange {
    /// At least one of `before` and `after` is set.
    std::optional<Release> before;
    std::optional<Release> after;

    [[nodiscard]] const RepoId& repo() const { return (after ? after : before)->repo; }
    /// "Updated acme/gelu v1 (3f2a9c10de) -> v2 (b81d0e4c55)".
    [[nodiscard]] std::string to_string() const;
};

std::vector<PinChange> pin_changes(const Lock& before, const Lock& after);

/// Throws `Errc::untrusted` if a signed pin moves to builds that are unsigned or have a different
/// signer. With `accept` it only warns.
void check_signers(const Lock& before, const Lock& after, bool accept, Reporter& reporter);

/// Files of a project, and their new texts.
using FileTexts = std::vector<std::pair<fs::path, std::string>>;

/// Keeps other khub processes from changing the project. Reread the project once the lock is held.
std::optional<FileLock> guard_project(Services& services, const fs::path& folder);

/// Writes `others`, `khub.lock`, and `kernels.lock` (in its existing format) if the project has
/// one. All files are staged before any is replaced, and unchanged files are not touched.
void save_lock(const Project& project, const Lock& lock, FileTexts others = {});

/// The pins that saving `after` would change.
std::vector<PinChange> changes_on_disk(const Project& project, const Lock& after);

/// Locks the project as it is on disk now, and saves the lock unless `dry_run`.
std::vector<PinChange> lock_project(Services& services, const Project& project,
                                    const LockOptions& options, bool dry_run);

}  // namespace khub
