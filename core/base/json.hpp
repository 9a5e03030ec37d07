#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "base/value.hpp"

namespace khub {

inline constexpr std::size_t max_json_bytes = std::size_t{32} << 20;
inline constexpr std::size_t max_json_depth = 64;
inline constexpr std::size_t max_json_values = 500'000;

/// `origin` names the text in errors. A repeated key, or input beyond a limit above, is
/// `Errc::invalid_input`.
Value parse_json(std::string_view text, std::string_view origin);

/// What is written for a byte that is not UTF-8, which a path may hold.
enum class StrayBytes {
    /// U+FFFD, which loses the byte.
    replace,
    /// `\udc80` to `\udcff`, which Python turns back into the byte. `parse_json` refuses these.
    escape,
};

/// One line, no spaces.
std::string to_json(const Value& value, StrayBytes stray = StrayBytes::replace);
/// Indented by two, with no final newline.
std::string to_pretty_json(const Value& value, StrayBytes stray = StrayBytes::replace);

/// Rewrites JSON with `\u` escapes for the characters that `printable` escapes. Ordinary JSON
/// leaves DEL, the C1 controls and text direction overrides unescaped.
std::string printable_json(const std::string& json);

}  // namespace khub
