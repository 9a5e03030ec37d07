#pragma once

#include <chrono>
#include <cstdint>
#include <exception>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.hpp"
#include "base/files.hpp"

namespace khub {

inline constexpr std::size_t max_requests_in_flight = 64;
inline constexpr int max_redirects = 10;
inline constexpr std::size_t max_response_bytes = std::size_t{32} << 20;
inline constexpr std::size_t max_response_header_bytes = std::size_t{128} << 10;

using HttpHeaders = std::vector<std::pair<std::string, std::string>>;

struct HttpResponse;

struct HttpOptions {
    /// The defaults below, overridden by the `KHUB_HTTP_*`, proxy and certificate variables.
    /// `other_timeout` names a variable to use if `KHUB_HTTP_TIMEOUT` is not set.
    static HttpOptions from_environment(const char* other_timeout = "KHUB_HTTP_TIMEOUT");

    /// If set, every request fails with `Errc::offline` and `offline_hint`, without using the
    /// network.
    bool offline = false;
    std::string offline_hint;
    /// The word that error hints use for the server, such as "hub".
    std::string server_noun = "server";
    std::string user_agent = "khub";
    std::size_t max_in_flight = max_requests_in_flight;

    /// How long a connection may take to open, or stay silent.
    std::chrono::milliseconds timeout = std::chrono::seconds(15);
    /// How many times in a row to retry without progress. Silent or unreachable servers get at most
    /// two retries.
    int retries = 5;
    /// The pause before the first retry. It doubles with each further retry.
    std::chrono::milliseconds first_backoff = std::chrono::milliseconds(200);
    /// The longest total time that one request waits at a server's request (`Retry-After`).
    std::chrono::milliseconds max_wait = std::chrono::seconds(330);

    std::string http_proxy;
    std::string https_proxy;
    std::string no_proxy;
    /// Setting either of these replaces the system's certificate authorities.
    std::string ca_file;
    std::string ca_folder;

    /// Called for every response, including redirects and responses that lead to a retry.
    std::function<void(const HttpResponse&, Reporter&)> on_answer;
};

struct ByteRange {
    std::uint64_t offset = 0;
    std::uint64_t length = 0;
};

/// A request body that is read from disk as it is sent.
struct FileBody {
    fs::path path;
    ByteRange range;
};

/// Has libcurl sign a request with AWS Signature Version 4, for the request's own origin only.
struct AwsSigning {
    std::string region;
    std::string service = "s3";
    std::string access_key;
    std::string secret_key;
};

struct HttpResponse {
    int status = 0;
    /// Names are in lower case.
    HttpHeaders headers;
    /// Empty if `on_body` received the body. An error's body is cut to 64 KiB.
    std::string body;
    /// The final URL, after redirects.
    std::string url;
    /// The redirects that led here, in order, without their bodies.
    std::vector<HttpResponse> redirects;

    [[nodiscard]] bool ok() const { return status >= 200 && status < 300; }
    /// `name` is in lower case.
    [[nodiscard]] std::optional<std::string> header(std::string_view name) const;
};

struct HttpRequest {
    std::string method = "GET";
    std::string url;
    HttpHeaders headers;

    /// Sent as a bearer token to `token_origin` only, even across redirects.
    std::string token;
    std::string token_origin;
    /// If set, a 401 leads to a retry without the token. This callback runs if the retry does not
    /// get a 401 too; if it does, the first 401 is the response.
    std::function<void()> on_token_dropped;
    std::optional<AwsSigning> aws;

    std::string body;
    /// If set, it is sent instead of `body`.
    std::optional<FileBody> file_body;
    /// Called with the number of body bytes that the current try has sent so far.
    std::function<void(std::uint64_t)> on_sent;

    /// Asks for part of the body. Only that part is delivered, even if the server sends everything.
    std::optional<ByteRange> range;
    /// A longer answer is `Errc::network`. With `on_body` the default is no limit.
    std::optional<std::uint64_t> max_bytes;
    /// Called once, before the first byte of a 2xx answer's body.
    std::function<void(const HttpResponse&)> on_head;
    /// Takes the body of a 2xx answer. It sees each byte once and in order, since a broken GET is
    /// resumed where it stopped.
    std::function<void(std::string_view)> on_body;

    /// Whether 408, 429, 5xx and network faults are tried again. Turn it off for a request that
    /// must not take effect twice.
    bool retry = true;
    /// GET and HEAD follow every redirect; other methods 307 and 308 within their origin.
    bool follow_redirects = true;
    /// Keeps a large transfer off the shared HTTP/2 connection.
    bool own_connection = false;
    /// Overrides `HttpOptions::timeout`, for a response that the server is slow to produce.
    std::optional<std::chrono::milliseconds> timeout;
    /// Cancels the request, which then fails with `Errc::failure`.
    std::stop_token stop;
};

class TransferLoop;

/// Runs requests in parallel on one background thread, which starts with the first request. Any
/// thread may use the client. Destruction cancels the requests that are still running.
///
/// Callbacks run on the background thread, so they must not block. An exception from a callback
/// fails its request.
class HttpClient {
public:
    /// Gets the response, or else an exception.
    using Completion = std::function<void(HttpResponse, std::exception_ptr)>;

    HttpClient(HttpOptions options, Reporter& reporter);
    HttpClient(const HttpClient&) = delete;
    HttpClient& operator=(const HttpClient&) = delete;
    ~HttpClient();

    /// Any HTTP status counts as a response, even a 503 after the last retry. If no response came,
    /// the future throws `Errc::network` or `Errc::offline`. The future may be dropped without
    /// waiting.
    std::future<HttpResponse> send(HttpRequest request);
    /// Like `send`, but calls `done` exactly once, possibly before this returns.
    void start(HttpRequest request, Completion done);

    [[nodiscard]] const HttpOptions& options() const { return options_; }

private:
    HttpOptions options_;
    Reporter& reporter_;
    std::mutex starting_;
    std::unique_ptr<TransferLoop> loop_;
};

/// Whether the status is a temporary failure, so that a retry may succeed.
bool is_passing_status(int status);

/// How long a response asks the client to wait, through `Retry-After` (seconds or a date) or an
/// exhausted `RateLimit`. The longest wait wins.
std::optional<std::chrono::seconds> requested_wait(const HttpResponse& response,
                                                   std::chrono::system_clock::time_point now);

/// The pause after `failures` failures in a row. It is randomized, so that the processes of a
/// cluster job do not all retry at once.
std::chrono::milliseconds backoff_after(int failures, std::chrono::milliseconds first);

}  // namespace khub
