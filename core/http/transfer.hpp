#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <optional>
#include <thread>

#include "http/exchange.hpp"

namespace khub {

/// One request through all its redirects and tries. Only the network thread uses it.
class Transfer {
public:
    using Clock = Exchange::Clock;

    /// What to do after an exchange ends.
    struct Next {
        bool finished = true;
        Clock::duration pause{};
        /// Set if an origin asked for the pause, which then applies to all requests to that origin.
        std::optional<std::string> busy_origin;
    };

    /// `on_stop` is called, on any thread, when the request's stop token fires.
    Transfer(HttpRequest request, Url url, HttpClient::Completion done, const HttpOptions& options,
             Reporter& reporter, std::function<void()> on_stop);

    /// Prepares the next exchange. On an error, fails the transfer and returns null.
    CURL* begin();
    /// Handles the exchange's result. Its handle must already be removed from libcurl's multi
    /// handle.
    Next end(CURLcode code);
    void fail(std::exception_ptr failure);

    [[nodiscard]] const HttpRequest& request() const { return request_; }
    [[nodiscard]] const Url& url() const { return url_; }
    [[nodiscard]] Clock::time_point deadline() const { return exchange_->deadline(); }

private:
    Next after_fault(CURLcode code);
    Next after_answer(HttpResponse response);
    [[nodiscard]] std::optional<Url> redirect_of(const HttpResponse& response) const;
    [[nodiscard]] Error error_of_fault(CURLcode code, const std::string& reason) const;
    bool retries_without_token(HttpResponse& response);
    bool may_retry(int most_retries);
    Next start_over(Clock::duration least_pause);
    void finish(HttpResponse response, std::exception_ptr failure);

    HttpRequest request_;
    HttpClient::Completion done_;
    const HttpOptions& options_;
    Reporter& reporter_;
    const Url first_url_;
    Url url_;
    std::vector<HttpResponse> redirects_;
    /// The 401 response that caused a retry without the token.
    std::optional<HttpResponse> token_refusal_;
    Delivery delivery_;
    std::uint64_t delivered_at_failure_ = 0;
    int failures_ = 0;
    Clock::duration waited_{};
    std::optional<Exchange> exchange_;
    std::stop_callback<std::function<void()>> on_stop_;
};

/// The network thread. It queues transfers, drives libcurl, and enforces timeouts and pauses.
class TransferLoop {
public:
    /// Throws if libcurl cannot be used.
    TransferLoop(const HttpOptions& options, Reporter& reporter);
    TransferLoop(const TransferLoop&) = delete;
    TransferLoop& operator=(const TransferLoop&) = delete;
    ~TransferLoop();

    /// Any thread may call this.
    void submit(HttpRequest request, Url url, HttpClient::Completion done);
    /// Fails all current and future transfers, and ends the thread.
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

    /// Requests without `on_body` start before downloads, because their responses may lead to more
    /// downloads.
    std::deque<Owned> questions_;
    std::deque<Owned> downloads_;
    std::multimap<Clock::time_point, Owned> paused_;
    std::map<CURL*, Owned> running_;
    std::map<std::string, Clock::time_point> busy_origins_;

    std::thread thread_;
};

}  // namespace khub
