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
/// Each one holds a zstd window, so all those of a process share a budget of memory, and one that
/// finds it spent starts later.
class Unpacker {
public:
    struct Sized {
        fs::path path;
        std::uint64_t size = 0;
    };

    /// `wake` is called, on the unpacking thread, when there is more output or a failure.
    Unpacker(Sized input, Sized output, std::function<void()> wake);

    /// Says that the input is whole up to `end`, and returns how much output there is so far.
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
