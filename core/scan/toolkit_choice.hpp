#pragma once

#include <optional>
#include <string>

#include "catalog/catalog.hpp"
#include "scan/native_package.hpp"

namespace khub {

/// Which library a package loads, if it has one for each version of a toolkit.
struct ToolkitChoice {
    /// The only one that it loads for this backend; empty if none is for the wanted version.
    std::string chosen;
    /// The versions that it has: `12.8`.
    Strings offered;
    /// What it goes by, as a clause: "Torch has 13.2".
    std::string wanted;

    /// By the catalog's `by_toolkit`. `torch` has a toolkit. Nothing if no library matches.
    static std::optional<ToolkitChoice> of(const NativePackage& package,
                                           const DistributionHabits& habits,
                                           const InstalledTorch& torch, const Root& root);
};

}  // namespace khub
