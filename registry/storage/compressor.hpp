#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <future>
#include <map>
#include <mutex>
#include <set>
#include <thread>
#include <vector>

#include "hub/pack.hpp"
#include "storage/storage.hpp"

namespace khub::registry {

/// How long an upload or a commit waits for its compressed copies. Proxies commonly give up on an
/// answer after a minute, and storing the upload has taken a part of that.
inline constexpr std::chrono::seconds publisher_patience{30};

/// Smaller blobs are sent in packs, which are compressed as a whole.
inline bool gets_compressed_copy(std::uint64_t size) {
    return size > max_packed_file_bytes;
}

/// Stores a compressed copy of a blob that needs one and has none, and returns whether it did. A
/// blob that hardly shrinks gets an empty copy, so that it is not compressed again.
bool make_compressed_copy(Storage& storage, const std::string& sha256, std::uint64_t size,
                          const std::stop_token& stop = {});

/// Makes compressed copies in the background, each once, and few at a time to bound the memory.
class Compressor {
public:
    /// Use `first` when a publisher is waiting for the copy, to put the job at the front of the
    /// queue.
    enum class Turn { first, last };

    explicit Compressor(Storage& storage);

    /// The future becomes ready when the job ends, even if it failed. A failure is only logged,
    /// because the blob can still be sent uncompressed.
    std::shared_future<void> request(const std::string& sha256, std::uint64_t size, Turn turn);
    /// Gives up all jobs, now and from now on, which releases the requests that wait for them.
    void stop();

private:
    struct Job {
        std::string sha256;
        std::uint64_t size = 0;
        std::promise<void> ended;
    };

    void work(const std::stop_token& stop);

    Storage& storage_;
    std::mutex mutex_;
    std::condition_variable_any changed_;
    std::deque<Job> waiting_;
    std::map<std::string, std::shared_future<void>> unfinished_;
    /// Blobs that could not be compressed. Only a publisher's request tries them again.
    std::set<std::string> failed_;
    bool is_stopped_ = false;
    /// Declared last, so that the threads stop before the members above are destroyed.
    std::vector<std::jthread> workers_;
};

}  // namespace khub::registry
