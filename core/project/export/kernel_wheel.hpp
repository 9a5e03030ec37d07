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
    /// Each with the builds that it depends on. An import takes the first that fits its Torch.
    std::vector<Link> choices;

    /// The same builds give the same bytes. Returns the file, which is made in `folder`.
    [[nodiscard]] fs::path write(const fs::path& folder, const Catalog& catalog,
                                 Reporter& reporter) const;
};

}  // namespace khub
