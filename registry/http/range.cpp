#include "http/range.hpp"

#include <algorithm>
#include <limits>

#include "base/text.hpp"

namespace khub::registry {
namespace {

constexpr auto beyond_any_file = std::numeric_limits<std::int64_t>::max();

bool has_only_digits(std::string_view text) {
    return text.find_first_not_of("0123456789") == std::string_view::npos;
}

std::uint64_t position_of(std::string_view digits) {
    return static_cast<std::uint64_t>(parse_integer(digits).value_or(beyond_any_file));
}

}  // namespace

RangeAnswer read_range(std::string_view header, std::uint64_t size) {
    constexpr std::string_view unit = "bytes=";
    const RangeAnswer whole{200, {0, size}};
    const RangeAnswer nothing{416, {}};
    if (to_lower(header.substr(0, unit.size())) != unit) {
        return whole;
    }
    const auto range = trim(header.substr(unit.size()));
    const auto dash = range.find('-');
    if (dash == std::string_view::npos || range == "-") {
        return whole;
    }
    const auto from = range.substr(0, dash);
    const auto to = range.substr(dash + 1);
    if (!has_only_digits(from) || !has_only_digits(to)) {
        return whole;
    }
    const auto last = position_of(to);
    if (from.empty()) {
        const auto length = std::min(last, size);
        return length == 0 ? nothing : RangeAnswer{206, {size - length, length}};
    }
    const auto first = position_of(from);
    if (last < first) {
        return whole;
    }
    if (first >= size) {
        return nothing;
    }
    return {206, {first, std::min(last, size - 1) - first + 1}};
}

}  // namespace khub::registry
