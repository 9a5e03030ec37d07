#include "http/retry.hpp"

#include <algorithm>
#include <ctime>
#include <random>

namespace khub {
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

/// Reads one limit of the header, such as `"api";r=0;t=42`.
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
