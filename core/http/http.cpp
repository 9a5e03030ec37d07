#include "http/http.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <ctime>
#include <random>

#include "base/process.hpp"
#include "base/version.hpp"
#include "http/transfer.hpp"

namespace khub {
namespace {

constexpr int longest_timeout_seconds = 24 * 3600;
constexpr int most_retries = 100;

std::string first_variable(std::initializer_list<const char*> names) {
    for (const char* name : names) {
        if (auto value = get_nonempty_variable(name)) {
            return std::move(*value);
        }
    }
    return {};
}

template <typename Number>
std::optional<Number> number_variable(const char* name, Number least, Number most) {
    const auto value = get_nonempty_variable(name);
    if (!value) {
        return std::nullopt;
    }
    const std::string_view text = trim(*value);
    Number number{};
    const auto [end, problem] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (problem != std::errc() || end != text.data() + text.size() ||
        !(number >= least && number <= most)) {
        throw Error(Errc::usage, fmt::format("`{}` must be a number from {} to {}, not `{}`", name,
                                             least, most, *value));
    }
    return number;
}

}  // namespace

HttpOptions HttpOptions::from_environment(const char* other_timeout) {
    HttpOptions options;
    options.user_agent = fmt::format("khub/{}", khub_version());
    for (const char* name : {"KHUB_HTTP_TIMEOUT", other_timeout}) {
        if (const auto seconds = number_variable<double>(name, 0.01, longest_timeout_seconds)) {
            options.timeout = std::chrono::milliseconds(static_cast<long>(*seconds * 1000));
            break;
        }
    }
    options.retries =
        number_variable("KHUB_HTTP_RETRIES", 0, most_retries).value_or(options.retries);
    options.max_in_flight =
        number_variable<std::size_t>("KHUB_HTTP_CONCURRENCY", 1, max_requests_in_flight)
            .value_or(options.max_in_flight);
    options.http_proxy = first_variable({"http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"});
    options.https_proxy = first_variable({"https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"});
    options.no_proxy = first_variable({"no_proxy", "NO_PROXY"});
    options.ca_file = first_variable({"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"});
    options.ca_folder = first_variable({"SSL_CERT_DIR"});
    return options;
}

std::optional<std::string> HttpResponse::header(std::string_view name) const {
    for (const auto& [key, value] : headers) {
        if (key == name) {
            return value;
        }
    }
    return std::nullopt;
}

HttpClient::HttpClient(HttpOptions options, Reporter& reporter)
    : options_(std::move(options)), reporter_(reporter) {}

HttpClient::~HttpClient() {
    // Shut down before `loop_` is destroyed, because a completion callback may start another
    // request.
    if (loop_) {
        loop_->shut_down();
    }
}

void HttpClient::start(HttpRequest request, Completion done) {
    Url url;
    try {
        url = Url::parse(request.url);
        if (options_.offline) {
            throw Error(Errc::offline, fmt::format("cannot ask {} while offline", url.origin()))
                .with_hint(options_.offline_hint);
        }
        const std::lock_guard lock(starting_);
        if (!loop_) {
            loop_ = std::make_unique<TransferLoop>(options_, reporter_);
        }
    } catch (...) {
        done({}, std::current_exception());
        return;
    }
    loop_->submit(std::move(request), std::move(url), std::move(done));
}

std::future<HttpResponse> HttpClient::send(HttpRequest request) {
    auto promise = std::make_shared<std::promise<HttpResponse>>();
    auto future = promise->get_future();
    start(std::move(request), [promise](HttpResponse response, const std::exception_ptr& failure) {
        if (failure) {
            promise->set_exception(failure);
        } else {
            promise->set_value(std::move(response));
        }
    });
    return future;
}

namespace {

constexpr std::int64_t seconds_in_a_year = 365 * 24 * 3600;
constexpr std::chrono::milliseconds longest_backoff = std::chrono::seconds(8);

std::optional<std::int64_t> retry_after(const std::string& text, std::time_t now) {
    std::tm date{};
    if (strptime(text.c_str(), "%a, %d %b %Y %H:%M:%S GMT", &date)) {
        return timegm(&date) - now;
    }
    return parse_integer(text);
}

/// Parses one limit of a `RateLimit` header, such as `"api";r=0;t=42`. Returns the seconds until
/// the reset if nothing remains.
std::optional<std::int64_t> exhausted_limit_reset(const std::string& limit) {
    std::optional<std::int64_t> reset;
    bool exhausted = false;
    for (const std::string& part : split(limit, ';')) {
        const std::string_view parameter = trim(part);
        exhausted = exhausted || parameter == "r=0";
        if (parameter.starts_with("t=")) {
            reset = parse_integer(parameter.substr(2));
        }
    }
    return exhausted ? reset : std::nullopt;
}

}  // namespace

bool is_passing_status(int status) {
    constexpr int not_implemented = 501;
    constexpr int insufficient_storage = 507;
    return status == 408 || status == 429 ||
           (status >= 500 && status != not_implemented && status != insufficient_storage);
}

std::optional<std::chrono::seconds> requested_wait(const HttpResponse& response,
                                                   std::chrono::system_clock::time_point now) {
    std::optional<std::int64_t> longest;
    for (const auto& [name, value] : response.headers) {
        if (name == "retry-after") {
            const std::time_t time = std::chrono::system_clock::to_time_t(now);
            longest = std::max(longest, retry_after(value, time));
        } else if (name == "ratelimit") {
            for (const std::string& limit : split(value, ',')) {
                longest = std::max(longest, exhausted_limit_reset(limit));
            }
        }
    }
    if (!longest) {
        return std::nullopt;
    }
    return std::chrono::seconds(std::clamp<std::int64_t>(*longest, 0, seconds_in_a_year));
}

std::chrono::milliseconds backoff_after(int failures, std::chrono::milliseconds first) {
    const auto most = std::min(first * (1 << std::clamp(failures - 1, 0, 16)), longest_backoff);
    std::random_device source;
    return std::chrono::milliseconds(
        std::uniform_int_distribution<std::int64_t>(most.count() / 2, most.count())(source));
}

}  // namespace khub
