#include "base/version.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"

namespace khub {

Version Version::parse(std::string_view text) {
    if (auto version = try_parse(text)) {
        return *version;
    }
    throw Error(
        Errc::invalid_input,
        fmt::format("`{}` is not a version: expected numbers and dots, as in `12.8`", text));
}

std::optional<Version> Version::try_parse(std::string_view text) {
    constexpr std::size_t longest = 64;
    constexpr std::size_t most_digits = 9;
    if (text.size() > longest || text.find_first_not_of("0123456789.") != std::string_view::npos) {
        return std::nullopt;
    }
    Version version;
    for (const std::string& part : split(text, '.')) {
        const auto number = parse_integer(part);
        if (!number || part.size() > most_digits) {
            return std::nullopt;
        }
        version.parts_.push_back(static_cast<int>(*number));
    }
    return version;
}

std::optional<Version> Version::parse_prefix(std::string_view text) {
    text = text.substr(0, text.find_first_not_of("0123456789."));
    return try_parse(text.substr(0, text.find_last_not_of('.') + 1));
}

int Version::part(std::size_t index) const {
    return index < parts_.size() ? parts_[index] : 0;
}

std::string Version::to_string() const {
    return fmt::to_string(fmt::join(parts_, "."));
}

std::strong_ordering Version::operator<=>(const Version& other) const {
    for (std::size_t index = 0; index < std::max(parts_.size(), other.parts_.size()); ++index) {
        if (part(index) != other.part(index)) {
            return part(index) <=> other.part(index);
        }
    }
    return std::strong_ordering::equal;
}

}  // namespace khub
