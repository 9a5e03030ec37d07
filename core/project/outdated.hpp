#pragma once

#include <optional>
#include <string>
#include <vector>

#include "project/project.hpp"

namespace khub {

/// Why the project cannot take a newer release.
struct HeldBack {
    /// The release without its builds.
    Release release;
    /// The target that the release does not fit. Absent if no machine could take the release.
    std::optional<std::string> target;
    Strings reasons;
};

/// A locked kernel compared with what its hub offers. The releases' builds are left out.
struct KernelUpdates {
    Release current;
    bool direct = false;
    /// What `khub update` would lock; absent if the update would drop the kernel or find no
    /// release.
    std::optional<Release> wanted;
    /// The newest release that fits the targets, whatever version the project asks for.
    Release latest;
    std::vector<HeldBack> held_back;
    /// Why `khub update` would fail for this kernel; empty if it would not.
    std::string problem;

    [[nodiscard]] bool is_outdated() const;
};

/// Asks the hub about each locked kernel, and changes no file of the project.
std::vector<KernelUpdates> find_updates(Services& services, const Project& project);

}  // namespace khub
