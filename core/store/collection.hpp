#pragma once

#include <cstdint>
#include <vector>

#include "store/store.hpp"

namespace khub {

struct CollectionOptions {
    bool dry_run = false;
    /// Drops the uses that were recorded on another host and whose witness file does not exist
    /// here.
    bool forget_other_hosts = false;
};

struct Collection {
    std::vector<BuildKey> removed;
    std::size_t kept = 0;
    /// The number of work folders left by killed runs.
    std::size_t leftovers = 0;
    std::uint64_t bytes_freed = 0;
};

/// Removes unused builds and the leftovers of killed runs, but never a file that khub did not add.
/// Safe to call while other processes install.
Collection collect_garbage(const Store& store, const CollectionOptions& options);

}  // namespace khub
