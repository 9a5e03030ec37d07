#pragma once

#include <cstdint>

#include "base/text.hpp"
#include "storage/storage.hpp"

namespace khub::registry {

// All of these operations are safe while the registry is serving.

struct CheckOptions {
    /// Compares sizes, without reading the files.
    bool quick = false;
    /// Marks damaged files as not stored, so that a mirror fetches them again or an upload replaces
    /// them. Also removes damaged compressed copies.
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
    /// The number of blobs that had no compressed copy, their total size, and the size that is now
    /// sent for them.
    std::size_t blobs = 0;
    std::uint64_t bytes = 0;
    std::uint64_t compressed_bytes = 0;
    Strings problems;
};

/// Makes each compressed copy that is missing.
CompressionReport compress_storage(Storage& storage);

struct CopyReport {
    std::size_t repos = 0;
    /// The number and total size of the blobs that the destination lacked.
    std::size_t blobs = 0;
    std::uint64_t bytes = 0;
};

/// Copies a consistent snapshot of a registry. The destination's database changes last, in one
/// transaction.
CopyReport copy_storage(Storage& source, Storage& destination, bool overwrite);

}  // namespace khub::registry
