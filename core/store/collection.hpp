#pragma once

#include <cstdint>
#include <vector>

#include "store/store.hpp"

namespace khub {

struct CollectionOptions {
    bool dry_run = false;
    /// Drops the uses that were recorded on another host and whose witness is not here.
    bool forget_other_hosts = false;
};

struct Collection {
    std::vector<BuildKey> removed;
    std::size_t kept = 0;
    /// Work folders of runs that were killed.
    std::size_t leftovers = 0;
    std::uint64_t bytes_freed = 0;
};

/// Removes the builds that nothing uses, and what killed runs left. Only what khub put there goes.
/// It is safe while other processes install.
Collection collect_garbage(const Store& store, const CollectionOptions& options);

}  // namespace khub
