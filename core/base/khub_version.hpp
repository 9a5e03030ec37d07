#pragma once

#include <string_view>

namespace khub {

/// khub's own version: `0.1.0`.
std::string_view khub_version();

}  // namespace khub
