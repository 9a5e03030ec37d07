#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.hpp"
#include "source/services.hpp"

namespace khub {

struct BuiltWheelOptions {
    /// By default, the kernel's name and its major version.
    std::optional<std::string> name;
    std::optional<std::string> version;
};

/// Writes a wheel into `folder` for each CPU architecture, with all of the `builds` for that
/// architecture.
std::vector<fs::path> export_built_wheels(Services& services, const fs::path& builds,
                                          const fs::path& folder, const BuiltWheelOptions& options);

}  // namespace khub
