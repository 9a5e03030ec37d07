#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

#include "base/files.hpp"

namespace khub {

/// A held `flock(2)`, the kind of lock that Python's Hugging Face cache uses. The lock file is
/// never removed.
///
/// These locks only prevent duplicate work. So `acquire` returns nothing, and does not throw, when
/// the file cannot be created, the file system has no locks, or the wait times out.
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

/// Marks a folder or file as in use for as long as the returned `File` is open, by taking a shared
/// lock. Does nothing if the path is absent or its file system has no locks.
File hold(const fs::path& path);
/// Whether some process has marked the path as in use, through `hold` or the Python loader.
bool is_held(const fs::path& path);

std::string host_name();

/// Names this process among all that share a cache: `BOOT-NAMESPACE-PID`.
const std::string& process_mark();
/// Whether `mark`, which starts with a `process_mark()`, is from this machine's current boot.
bool is_mark_of_this_boot(std::string_view mark);

/// Whether the process may still be running whose `process_mark()` starts `mark`. A process on
/// another machine or in another container cannot be checked, so it is assumed to run for an hour
/// after the file `trace` last changed.
bool may_be_running(std::string_view mark, const fs::path& trace);

/// Sets a file's time to now, where that is allowed.
void touch_file(const fs::path& path);

}  // namespace khub
