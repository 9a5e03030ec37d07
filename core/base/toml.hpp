#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "base/value.hpp"

namespace khub {

inline constexpr std::size_t max_toml_bytes = std::size_t{16} << 20;
inline constexpr std::size_t max_toml_depth = 32;
inline constexpr std::size_t max_toml_key_parts = 32;
inline constexpr std::size_t max_toml_values = 300'000;

/// Reads TOML 1.1. `origin` names the text in errors. Members come in the file's order; dates
/// become strings. Input beyond a limit above is `Errc::invalid_input`.
Value parse_toml(std::string_view text, std::string_view origin);

/// A key, quoted where it must be.
std::string toml_key(std::string_view key);
/// A value on one line. Null members of a table are left out.
std::string to_inline_toml(const Value& value);

}  // namespace khub
