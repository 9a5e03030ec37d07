#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "base/text.hpp"

namespace khub {

inline constexpr std::size_t max_license_bytes = 1024;
inline constexpr int max_license_depth = 16;

/// Stands for a build that states no licence, in a list of allowed ones and in reports.
inline constexpr std::string_view unknown_license = "unknown";

/// The `license` of a build's metadata, trimmed; `unknown_license` where that is absent, empty or
/// SPDX's `NOASSERTION`.
std::string license_or_unknown(const std::optional<std::string>& stated);

/// Whether the text is an SPDX expression with an operator, such as `MIT OR Apache-2.0`.
bool is_license_expression(std::string_view text);

/// Whether `allowed` has the licence, or enough of the licences in an SPDX expression. Letter case
/// does not count. `X WITH Y` must be listed as such, and `X` also allows `X+`.
bool is_license_allowed(std::string_view license, const Strings& allowed);

/// SPDX's spelling of a common licence's id, in whatever letter case it is given.
std::optional<std::string> common_license_id(std::string_view license);

}  // namespace khub
