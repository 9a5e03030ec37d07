#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace khub {

inline constexpr int max_marker_depth = 32;

/// The values of marker variables, such as `linux` for `sys_platform`. Includes `extra`.
using MarkerValues = std::map<std::string, std::string, std::less<>>;

/// Evaluates a requirement's marker as PEP 508 defines it. An empty marker is true. Returns nothing
/// if the marker is invalid or uses a name that `values` lacks.
std::optional<bool> evaluate_marker(std::string_view marker, const MarkerValues& values);

}  // namespace khub
