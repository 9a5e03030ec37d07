#include "base/file_lock.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <limits>
#include <thread>

#include "base/error.hpp"
#include "base/hash.hpp"

namespace khub {

std::optional<FileLock> FileLock::acquire(const fs::path& path, std::chrono::milliseconds patience,
                                          Mode mode) {
    using namespace std::chrono_literals;
    // Taking a lock may be the first use of a cache, so the cache's root may not yet be registered
    // for shared permissions.
    if (const std::size_t end = path.native().rfind("/.locks/"); end != std::string::npos) {
        share_new_files_below(path.native().substr(0, end));
    }
    try {
        make_folders(path.parent_path());
    } catch (const Error&) {
        return std::nullopt;
    }
    int descriptor = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    share_new_file(path, descriptor);
    if (descriptor < 0) {
        // Another user's lock file can still be locked.
        descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
    }
    if (descriptor < 0) {
        return std::nullopt;
    }
    File file(descriptor, path);
    const auto deadline = std::chrono::steady_clock::now() + patience;
    for (auto pause = 1ms;; pause = std::min(pause * 2, 50ms)) {
        if (flock(descriptor, (mode == Mode::shared ? LOCK_SH : LOCK_EX) | LOCK_NB) == 0) {
            return FileLock(std::move(file));
        }
        if ((errno != EWOULDBLOCK && errno != EINTR) ||
            std::chrono::steady_clock::now() >= deadline) {
            return std::nullopt;
        }
        std::this_thread::sleep_for(pause);
    }
}

namespace {

constexpr std::chrono::hours unseen_process_lifetime{1};

std::string make_mark() {
    const std::string boot =
        read_file_if_exists("/proc/sys/kernel/random/boot_id").value_or(host_name());
    struct stat pid_namespace{};
    stat("/proc/self/ns/pid", &pid_namespace);
    return fmt::format("{:.12}-{:x}-{}", sha256_hex(boot), pid_namespace.st_ino, getpid());
}

/// Returns 0, or the `errno` from opening or locking. `holder` keeps the lock until it is closed.
int try_lock(const fs::path& path, int kind, File& holder) {
    const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) {
        return errno;
    }
    const int outcome = flock(descriptor, kind | LOCK_NB) == 0 ? 0 : errno;
    holder = File(descriptor);
    return outcome;
}

}  // namespace

LockState lock_state(const fs::path& path) {
    File first;
    if (const int problem = try_lock(path, LOCK_SH, first)) {
        return problem == EWOULDBLOCK ? LockState::held : LockState::unknown;
    }
    File second;
    return try_lock(path, LOCK_EX, second) == EWOULDBLOCK ? LockState::free : LockState::unknown;
}

File hold(const fs::path& path) {
    File file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    // This call must block, because `is_held` takes the exclusive lock for a moment.
    flock(file.descriptor(), LOCK_SH);
    return file;
}

bool is_held(const fs::path& path) {
    File probe;
    return try_lock(path, LOCK_EX, probe) == EWOULDBLOCK;
}

const std::string& process_mark() {
    static const std::string mark = make_mark();
    return mark;
}

bool is_mark_of_this_boot(std::string_view mark) {
    return split(mark, '-')[0] == split(process_mark(), '-')[0];
}

bool may_be_running(std::string_view mark, const fs::path& trace) {
    const Strings theirs = split(mark, '-');
    const Strings ours = split(process_mark(), '-');
    const auto pid = theirs.size() >= ours.size() ? parse_integer(theirs[2]) : std::nullopt;
    if (pid > 0 && pid <= std::numeric_limits<pid_t>::max() && theirs[0] == ours[0] &&
        theirs[1] == ours[1]) {
        return kill(static_cast<pid_t>(*pid), 0) == 0 || errno == EPERM;
    }
    const auto stamp = stamp_of(trace);
    const auto now = std::chrono::system_clock::now().time_since_epoch();
    return stamp && now - std::chrono::nanoseconds(stamp->modified_ns) < unseen_process_lifetime;
}

void touch_file(const fs::path& path) {
    utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
}

std::string host_name() {
    char name[256] = {};
    gethostname(name, sizeof name - 1);
    return name;
}

}  // namespace khub
