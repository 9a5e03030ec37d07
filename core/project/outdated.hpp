#pragma once

#include <optional>
#include <string>
#include <vector>

#include "project/project.hpp"

namespace khub {

/// Why the project cannot take a newer release.
struct HeldBack {
    /// Without its builds.
    Release release;
    /// Absent if no machine could take it.
    std::optional<std::string> target;
    Strings reasons;
};

/// A locked kernel beside what its hub has. The releases have no builds.
struct KernelUpdates {
    Release current;
    bool direct = false;
    /// What `khub update` would lock; absent if it would drop the kernel, or fail for it.
    std::optional<Release> wanted;
    /// The newest release that fits the targets, whatever version the project asks for.
    Release latest;
    std::vector<HeldBack> held_back;
    /// Why `khub update` would fail for it; else empty.
    std::string problem;

    [[nodiscard]] bool is_outdated() const;
};

/// Asks the hub about each locked kernel, and changes no file of the project.
std::vector<KernelUpdates> find_updates(Services& services, const Project& project);

}  // namespace khub
