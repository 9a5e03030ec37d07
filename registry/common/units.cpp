#include "common/units.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ctime>
#include <initializer_list>
#include <optional>
#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"

namespace khub::registry {
namespace {

using Units = std::initializer_list<std::pair<std::string_view, std::int64_t>>;

std::optional<std::int64_t> parse_scaled(std::string_view text, Units units, std::int64_t most) {
    const auto digits = std::min(text.find_first_not_of("0123456789"), text.size());
    const auto number = parse_integer(text.substr(0, digits));
    for (const auto& [suffix, factor] : units) {
        if (number && text.substr(digits) == suffix && *number <= most / factor) {
            return *number * factor;
        }
    }
    return std::nullopt;
}

}  // namespace

Timestamp now() {
    using namespace std::chrono;
    return duration_cast<milliseconds>(system_clock::now().time_since_epoch()).count();
}

std::string format_time(Timestamp time) {
    const std::time_t seconds = time / 1000;
    std::tm parts{};
    gmtime_r(&seconds, &parts);
    return fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}.{:03}Z", parts.tm_year + 1900,
                       parts.tm_mon + 1, parts.tm_mday, parts.tm_hour, parts.tm_min, parts.tm_sec,
                       time % 1000);
}

std::chrono::milliseconds parse_duration(std::string_view text) {
    constexpr std::int64_t day = 86'400;
    const auto seconds =
        parse_scaled(text, {{"", 1}, {"s", 1}, {"m", 60}, {"h", 3600}, {"d", day}}, 36'500 * day);
    if (!seconds) {
        throw Error(Errc::usage, fmt::format("`{}` is not a length of time", text))
            .with_hint("write it like `90s`, `5m`, `12h` or `30d`, up to `36500d`");
    }
    return std::chrono::seconds(*seconds);
}

std::uint64_t parse_size(std::string_view text) {
    const auto bytes =
        parse_scaled(text, {{"", 1}, {"KiB", 1 << 10}, {"MiB", 1 << 20}, {"GiB", 1 << 30}},
                     std::int64_t{1} << 42);
    if (!bytes || *bytes == 0) {
        throw Error(Errc::usage, fmt::format("`{}` is not a size", text))
            .with_hint("write it like `64KiB`, `8MiB` or `2GiB`, up to `4096GiB`");
    }
    return static_cast<std::uint64_t>(*bytes);
}

}  // namespace khub::registry
