#pragma once

#include <chrono>
#include <exception>

#include "base/error.hpp"
#include "http/curl_api.hpp"
#include "http/http.hpp"
#include "http/url.hpp"

namespace khub {

/// What all tries of one request have passed to its `on_head` and `on_body` so far.
struct Delivery {
    bool begun = false;
    std::uint64_t bytes = 0;
    std::optional<std::string> etag;
};

/// One HTTP request and response on the wire. Each redirect and each retry is a new exchange.
class Exchange {
public:
    using Clock = std::chrono::steady_clock;

    /// `url` differs from `request.url` after a redirect. All four arguments must outlive the
    /// exchange.
    Exchange(const HttpRequest& request, const Url& url, const HttpOptions& options,
             Delivery& delivery);

    [[nodiscard]] const CurlHandle& handle() const { return handle_; }
    [[nodiscard]] HttpResponse& response() { return response_; }
    /// The time at which the exchange counts as stalled, unless more bytes move first.
    [[nodiscard]] Clock::time_point deadline() const { return last_activity_ + timeout_; }
    [[nodiscard]] std::chrono::milliseconds timeout() const { return timeout_; }
    /// Whether the exchange aborted the transfer on purpose, because it had all the bytes it
    /// wanted.
    [[nodiscard]] bool is_satisfied() const { return satisfied_; }
    /// What a callback threw, or null.
    [[nodiscard]] std::exception_ptr failure() const { return failure_; }

private:
    void set_connection(const HttpOptions& options);
    void set_authorities(const HttpOptions& options);
    void set_headers();
    void set_body();
    void set_callbacks();

    void take_header(std::string_view line);
    void begin_body();
    bool take_body(std::string_view bytes);
    std::size_t give_body(char* buffer, std::size_t capacity);
    void note_sent(std::uint64_t total);
    void note_activity(std::size_t bytes);
    [[nodiscard]] std::uint64_t wanted_offset() const;
    [[nodiscard]] std::uint64_t body_limit() const;
    [[nodiscard]] Error bad_answer(std::string_view problem) const;

    /// Runs `action` in a libcurl callback. Exceptions must not pass through libcurl, so they are
    /// saved in `failure_`.
    template <typename Result, typename Action>
    static Result guarded(void* self, Result on_failure, Action action);

    const HttpRequest& request_;
    const Url& url_;
    Delivery& delivery_;
    HttpResponse response_;
    std::chrono::milliseconds timeout_;
    Clock::time_point last_activity_ = Clock::now();
    std::size_t unnoted_bytes_ = 0;
    std::size_t header_bytes_ = 0;
    std::uint64_t to_skip_ = 0;
    File file_;
    std::uint64_t file_position_ = 0;
    std::uint64_t sent_ = 0;
    bool head_complete_ = false;
    bool satisfied_ = false;
    std::exception_ptr failure_;
    CurlHandle handle_;
};

}  // namespace khub
