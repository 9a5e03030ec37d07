#pragma once

#include <vector>

#include "store/layout.hpp"
#include "store/staging.hpp"
#include "store/work_folder.hpp"

namespace khub {

/// The record of what khub added to a repository's folder for one build, which is all that it will
/// ever delete there. It is durable before any of that appears, and it outlives the build while
/// another uses its blobs.
struct Claim {
    BuildKey key;
    /// Whether khub made the build's folder.
    bool folder = false;
    Strings blobs;
    std::string process;
    /// Where it was read.
    fs::path file;

    [[nodiscard]] std::string to_text() const;
};

/// Leaves out those that are damaged: what they named then counts as another program's.
std::vector<Claim> read_claims(const RepoLayout& layout, const RepoId& repo);

/// Moves a staged build out of its work folder and into the store, in an order after any part of
/// which, a power cut included, the store is sound:
///
/// 1. the content and the symlinks are synced;
/// 2. the claim on what will be added, and then the blobs, are renamed in;
/// 3. the build's folder is renamed in, or an existing one is mended file by file.
///
/// Returns the files as they now lie there.
std::vector<StoredFile> place_build(const Store& store, const BuildKey& key, const WorkFolder& work,
                                    const StagedBuild& staged);

}  // namespace khub
