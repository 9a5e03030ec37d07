#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <thread>

#include "http/transfer.hpp"

namespace khub {

/// The network thread: it queues transfers, drives libcurl, and keeps time limits and pauses.
class TransferLoop {
public:
    /// Throws if libcurl cannot be used.
    TransferLoop(const HttpOptions& options, Reporter& reporter);
    TransferLoop(const TransferLoop&) = delete;
    TransferLoop& operator=(const TransferLoop&) = delete;
    ~TransferLoop();

    /// Any thread may call this.
    void submit(HttpRequest request, Url url, HttpClient::Completion done);
    /// Fails every transfer, also later ones, and ends the thread.
    void shut_down();

private:
    using Clock = Transfer::Clock;
    using Owned = std::unique_ptr<Transfer>;

    void run();
    bool take_submitted();
    void drop_stopped(bool all);
    void start_ready();
    void start(Owned transfer);
    bool collect_ended(Clock::time_point polled);
    void end(CURL* handle, CURLcode code);
    void wait();

    const CurlApi& api_;
    const HttpOptions& options_;
    Reporter& reporter_;
    const std::size_t capacity_;
    CURLM* multi_;

    std::mutex mutex_;
    std::vector<Owned> submitted_;
    bool closing_ = false;
    std::atomic<bool> stop_requested_ = false;

    /// Questions go first, since more downloads may hang on their answers.
    std::deque<Owned> questions_;
    std::deque<Owned> downloads_;
    std::multimap<Clock::time_point, Owned> paused_;
    std::map<CURL*, Owned> running_;
    std::map<std::string, Clock::time_point> busy_origins_;

    std::thread thread_;
};

}  // namespace khub
