#include "environment/host_platform.hpp"

#include <sys/utsname.h>
#include "base/text.hpp"

namespace khub {

HostPlatform this_platform() {
    utsname system{};
    uname(&system);
    const std::string machine = system.machine;
    return {machine == "arm64" ? "aarch64" : machine, to_lower(system.sysname)};
}

}  // namespace khub
