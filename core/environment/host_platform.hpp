#pragma once

#include <string>

namespace khub {

/// As variant names spell it: `x86_64`, `linux`.
struct HostPlatform {
    std::string machine;
    std::string os;
};

HostPlatform this_platform();

}  // namespace khub
