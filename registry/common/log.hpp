#pragma once

#include <string_view>

namespace khub::registry {

/// Writes the time and `text` to stderr as one line, whatever characters `text` has.
void log_line(std::string_view text);

}  // namespace khub::registry
