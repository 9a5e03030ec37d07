#pragma once

#include <string>
#include <vector>

#include "catalog/catalog.hpp"
#include "environment/link.hpp"

namespace khub {

/// A standard wheel that holds builds of one kernel, and needs no khub where it is installed.
struct KernelWheel {
    std::string distribution;
    std::string version;
    /// The name to import.
    std::string module;
    /// The builds, each with its dependencies. An import takes the first build that fits its Torch.
    std::vector<Link> choices;

    /// Writes the wheel into `folder` and returns its path. The same builds give the same bytes.
    [[nodiscard]] fs::path write(const fs::path& folder, const Catalog& catalog,
                                 Reporter& reporter) const;
};

}  // namespace khub
