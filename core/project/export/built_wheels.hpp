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

/// Writes into `folder` a wheel for each CPU, with all the builds of `builds` that run there.
std::vector<fs::path> export_built_wheels(Services& services, const fs::path& builds,
                                          const fs::path& folder, const BuiltWheelOptions& options);

}  // namespace khub
