#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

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

enum class LockState {
    held,
    free,
    /// The file is absent, or its file system has no locks or grants them to everyone.
    unknown,
};

LockState lock_state(const fs::path& path);

/// Shows other processes that a folder or file is in use for as long as the result is open. It
/// writes nothing. Where the path is absent or there are no locks, it holds nothing.
File hold(const fs::path& path);
/// Whether some process holds the path, by `hold` or as Python's loader does.
bool is_held(const fs::path& path);

std::string host_name();

/// Names this process among all that share a cache: `BOOT-NAMESPACE-PID`.
const std::string& process_mark();
/// Whether the process that a name begins with ran on this machine since it last started.
bool is_mark_of_this_boot(std::string_view mark);

/// Whether the process that a name begins with may still be at work. One on another machine or in
/// another container cannot be seen, so it counts for an hour after `trace` last changed.
bool may_be_running(std::string_view mark, const fs::path& trace);

/// Sets a file's time to now, where that is allowed.
void touch_file(const fs::path& path);

}  // namespace khub
