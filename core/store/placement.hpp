#pragma once

#include <vector>

#include "store/layout.hpp"
#include "store/staging.hpp"
#include "store/work_folder.hpp"

namespace khub {

/// Records what khub added to a repository's folder for one build; khub deletes nothing else there.
/// A claim is synced to disk before the files that it lists appear, and it outlives its build while
/// another build uses its blobs.
struct Claim {
    BuildKey key;
    /// Whether khub made the build's folder.
    bool folder = false;
    Strings blobs;
    std::string process;
    /// The file that this claim was read from.
    fs::path file;

    [[nodiscard]] std::string to_text() const;
};

/// Skips damaged claims, so the files that they listed count as another program's.
std::vector<Claim> read_claims(const RepoLayout& layout, const RepoId& repo);

/// Moves a staged build from its work folder into the store. The order keeps the store consistent
/// if the process dies or the power fails at any step:
///
/// 1. the content and the symlinks are synced, which the caller has done;
/// 2. the claim, and then the blobs, are renamed into place;
/// 3. the build's folder is renamed into place, or an existing folder is repaired file by file.
///
/// Returns the hash and stamp of each file in the store.
std::vector<StoredFile> place_build(const Store& store, const BuildKey& key, const WorkFolder& work,
                                    const StagedBuild& staged);

}  // namespace khub
