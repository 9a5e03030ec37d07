#pragma once

#include <string>

namespace khub {

/// The same JSON, with `\u` escapes for what `printable` would not let through. JSON itself leaves
/// DEL, the C1 controls and overrides of the text's direction as they are.
std::string printable_json(const std::string& json);

}  // namespace khub
