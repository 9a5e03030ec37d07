#include "base/file_lock.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <cerrno>
#include <thread>

#include "base/error.hpp"

namespace khub {

std::optional<FileLock> FileLock::acquire(const fs::path& path, std::chrono::milliseconds patience,
                                          Mode mode) {
    using namespace std::chrono_literals;
    // A cache's `.locks` folder may be made before anything else has looked at that cache.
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

}  // namespace khub
