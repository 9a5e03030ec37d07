#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/file_lock.hpp"
#include "project/lock_changes.hpp"
#include "project/locking.hpp"

namespace khub {

/// Files of a project, and their new texts.
using FileTexts = std::vector<std::pair<fs::path, std::string>>;

/// Keeps other khub processes from changing the project. Read it again once this is held.
std::optional<FileLock> guard_project(Services& services, const fs::path& folder);

/// Writes `others`, `khub.lock`, and `kernels.lock` in its own form if the project has one. None is
/// replaced before all are staged, and one that would say the same is not touched.
void save_lock(const Project& project, const Lock& lock, FileTexts others = {});

/// The pins that saving `after` would change.
std::vector<PinChange> changes_on_disk(const Project& project, const Lock& after);

/// Locks the project as it is on disk now, and saves the lock unless `dry_run`.
std::vector<PinChange> lock_project(Services& services, const Project& project,
                                    const LockOptions& options, bool dry_run);

}  // namespace khub
