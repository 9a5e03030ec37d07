#pragma once

#include <string>

namespace khub {

/// The first line of stdin. On a terminal it is asked for with `prompt`, and not shown.
std::string read_secret_line(const std::string& prompt);

}  // namespace khub
