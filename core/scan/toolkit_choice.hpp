#pragma once

#include <optional>
#include <string>

#include "catalog/catalog.hpp"
#include "scan/native_package.hpp"

namespace khub {

/// Which library a package loads, if it has one for each version of a toolkit.
struct ToolkitChoice {
    /// The library that the package loads for this backend; empty if none fits the wanted version.
    std::string chosen;
    /// The toolkit versions that the package has libraries for, such as `12.8`.
    Strings offered;
    /// What decides the wanted version, as a clause: "Torch has 13.2".
    std::string wanted;

    /// Chooses by the catalog's `by_toolkit` pattern. `torch` must have a toolkit. Returns nothing
    /// if no library matches the pattern.
    static std::optional<ToolkitChoice> of(const NativePackage& package,
                                           const DistributionHabits& habits,
                                           const InstalledTorch& torch, const Root& root);
};

}  // namespace khub
