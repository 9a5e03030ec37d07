#pragma once

#include <set>

#include "store/layout.hpp"

namespace khub {

/// Whether a build's folder holds a file that is neither khub's nor Python's bytecode, which
/// forbids removing it. Warns if so.
bool holds_foreign_file(const Store& store, const BuildKey& key);

/// Removes builds of one repository, then every blob that khub added and no snapshot links to.
/// Returns the bytes freed. The caller holds the change lock, if there is one to be had.
std::uint64_t remove_builds(const Store& store, const RepoId& repo,
                            const std::set<BuildKey>& builds, bool dry_run);

}  // namespace khub
