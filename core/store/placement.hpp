#pragma once

#include "store/staging.hpp"
#include "store/work_folder.hpp"

namespace khub {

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
