#pragma once

#include <cstdint>

#include "base/text.hpp"
#include "storage/storage.hpp"

namespace khub::registry {

// All of these are safe while the registry serves.

struct CheckOptions {
    /// Compares sizes, without reading the files.
    bool quick = false;
    /// Forgets damaged files, so that a mirror fetches them again and an upload replaces them.
    bool repair = false;
};

struct CheckReport {
    std::size_t commits = 0;
    std::size_t blobs = 0;
    Strings problems;
};

/// Checks that each ref leads to a commit, each commit to its files, and each file to its bytes.
/// A compressed copy must unpack to the same bytes.
CheckReport check_storage(Storage& storage, const CheckOptions& options);

struct GarbageReport {
    std::size_t blobs = 0;
    std::uint64_t bytes = 0;
};

/// Removes the files of deleted repositories, and what was uploaded before `cutoff` but never
/// committed.
GarbageReport collect_garbage(Storage& storage, Timestamp cutoff, bool dry_run);

struct CompressionReport {
    /// The blobs that had no compressed copy, with their size before and as they are sent now.
    std::size_t blobs = 0;
    std::uint64_t bytes = 0;
    std::uint64_t compressed_bytes = 0;
    Strings problems;
};

/// Makes each compressed copy that is missing.
CompressionReport compress_storage(Storage& storage);

struct CopyReport {
    std::size_t repos = 0;
    /// Those that the destination lacked.
    std::size_t blobs = 0;
    std::uint64_t bytes = 0;
};

/// Copies one moment of a registry. The destination's database changes last, and all at once.
CopyReport copy_storage(Storage& source, Storage& destination, bool overwrite);

}  // namespace khub::registry
