#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace khub {

inline constexpr int max_marker_depth = 32;

/// From `sys_platform` to `linux`, and so on. `extra` is one of them.
using MarkerValues = std::map<std::string, std::string, std::less<>>;

/// Evaluates a requirement's marker, as PEP 508 defines it. An empty one holds. Nothing if it is
/// not valid, or uses a name that `values` lacks.
std::optional<bool> evaluate_marker(std::string_view marker, const MarkerValues& values);

}  // namespace khub
