#pragma once

#include <chrono>
#include <optional>

#include "base/files.hpp"

namespace khub {

/// A held `flock(2)`, the kind that Python's cache uses. Its file is never removed.
///
/// Locks only save work, so there is no lock, and no error, when the file cannot be made, the
/// file system has no locks, or the wait runs out.
class FileLock {
public:
    enum class Mode { exclusive, shared };

    /// A `patience` of zero tries once.
    static std::optional<FileLock> acquire(const fs::path& path, std::chrono::milliseconds patience,
                                           Mode mode = Mode::exclusive);

private:
    explicit FileLock(File file) : file_(std::move(file)) {}
    File file_;
};

}  // namespace khub
