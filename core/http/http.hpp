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
    /// The defaults below, changed by the `KHUB_HTTP_*`, proxy and certificate variables.
    /// `other_timeout` names a variable that counts where `KHUB_HTTP_TIMEOUT` is not set.
    static HttpOptions from_environment(const char* other_timeout = "KHUB_HTTP_TIMEOUT");

    /// Every request fails with `Errc::offline` and `offline_hint`, and nothing is opened.
    bool offline = false;
    std::string offline_hint;
    /// What hints call the other side.
    std::string server_noun = "server";
    std::string user_agent = "khub";
    std::size_t max_in_flight = max_requests_in_flight;

    /// How long a connection may take to open, or stay silent.
    std::chrono::milliseconds timeout = std::chrono::seconds(15);
    /// Further tries after one that made no progress. Silent or absent servers get at most two.
    int retries = 5;
    /// Doubles with each try.
    std::chrono::milliseconds first_backoff = std::chrono::milliseconds(200);
    /// The most that one request waits because a server asked it to.
    std::chrono::milliseconds max_wait = std::chrono::seconds(330);

    std::string http_proxy;
    std::string https_proxy;
    std::string no_proxy;
    /// Either replaces the system's certificate authorities.
    std::string ca_file;
    std::string ca_folder;

    /// Sees every answer, also a redirect or one that is tried again.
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
    /// Empty when `on_body` took it. That of an error is cut to 64 KiB.
    std::string body;
    /// What answered, after redirects.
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

    /// Sent as a bearer token on every hop whose origin is `token_origin`, and on no other.
    std::string token;
    std::string token_origin;
    /// If set, a 401 for the token is followed by a try without it. This is called if that try is
    /// let in; otherwise the first 401 is the response.
    std::function<void()> on_token_dropped;
    std::optional<AwsSigning> aws;

    std::string body;
    /// Takes the place of `body`.
    std::optional<FileBody> file_body;
    /// Told how many bytes of the body this try has sent so far.
    std::function<void(std::uint64_t)> on_sent;

    /// Asks for part of the answer, which is all that arrives even if the server sends the whole.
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
    /// Replaces `HttpOptions::timeout`, for an answer that takes long to make.
    std::optional<std::chrono::milliseconds> timeout;
    /// Ends the request early, with `Errc::failure`.
    std::stop_token stop;
};

class TransferLoop;

/// Runs requests in parallel on one background thread, which starts with the first of them. Any
/// thread may call it. Destruction cancels what is still running.
///
/// Callbacks run on that thread, so they must not wait. What they throw fails their request.
class HttpClient {
public:
    /// Gets the response, or else an exception.
    using Completion = std::function<void(HttpResponse, std::exception_ptr)>;

    HttpClient(HttpOptions options, Reporter& reporter);
    HttpClient(const HttpClient&) = delete;
    HttpClient& operator=(const HttpClient&) = delete;
    ~HttpClient();

    /// Any status is a response, also the last of several 503s. The future throws `Errc::network`
    /// when there is none, or `Errc::offline`. It may be dropped without waiting.
    std::future<HttpResponse> send(HttpRequest request);
    /// The same with a callback, which is called exactly once, perhaps before this returns.
    void start(HttpRequest request, Completion done);

    [[nodiscard]] const HttpOptions& options() const { return options_; }

private:
    HttpOptions options_;
    Reporter& reporter_;
    std::mutex starting_;
    std::unique_ptr<TransferLoop> loop_;
};

/// Whether the same request may well succeed later.
bool is_passing_status(int status);

/// How long an answer asks the client to wait: by `Retry-After` (seconds or a date), or by a
/// `RateLimit` with nothing remaining. The longer counts.
std::optional<std::chrono::seconds> requested_wait(const HttpResponse& response,
                                                   std::chrono::system_clock::time_point now);

/// The pause after `failures` failures in a row. It varies, so that a cluster's ranks spread out.
std::chrono::milliseconds backoff_after(int failures, std::chrono::milliseconds first);

}  // namespace khub
