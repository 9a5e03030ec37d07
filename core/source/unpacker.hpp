#pragma once

#include <atomic>
#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>

#include "base/files.hpp"

namespace khub {

/// Unpacks a compressed file on a thread of its own, while that file is still being downloaded.
///
/// Each unpacker holds a large zstd window, so all unpackers in a process share a memory budget.
/// While the budget is used up, `advance` postpones starting the thread.
class Unpacker {
public:
    struct Sized {
        fs::path path;
        std::uint64_t size = 0;
    };

    /// `wake` is called, on the unpacking thread, when there is more output or a failure.
    Unpacker(Sized input, Sized output, std::function<void()> wake);

    /// Makes the first `end` bytes of input available, and returns the size of the output so far.
    /// Throws `Errc::integrity` if the input does not unpack to exactly the output's size.
    std::uint64_t advance(std::uint64_t end);

private:
    void unpack(const std::stop_token& stop);

    const Sized input_;
    const Sized output_;
    std::function<void()> wake_;
    std::atomic<std::uint64_t> written_ = 0;

    std::mutex mutex_;
    std::condition_variable_any changed_;
    std::uint64_t available_ = 0;
    std::exception_ptr failure_;

    std::jthread thread_;
};

}  // namespace khub
