#pragma once

#include <string>
#include <vector>

#include "base/value.hpp"
#include "base/verdict.hpp"
#include "source/services.hpp"

namespace khub {

inline constexpr int default_max_downloads = 5;

struct PickOptions {
    Strings requirements;
    Strings indexes;
    Strings find_links;
    /// For each requirement.
    int max_downloads = default_max_downloads;
    bool prereleases = false;
    bool install = false;
};

struct PickedWheel {
    /// `NAME @ URL#sha256=HEX`.
    [[nodiscard]] std::string requirement() const;
    [[nodiscard]] Value to_value() const;

    /// Normalised as on PyPI.
    std::string name;
    /// The name and the extras that were asked for.
    std::string with_extras;
    std::string version;
    /// It has no login.
    std::string url;
    std::string sha256;
    Judgement judgement;
};

/// For each requirement, the wheel of the highest version that works on this machine or the target.
/// Nothing is installed unless each has one.
std::vector<PickedWheel> pick_wheels(Services& services, const PickOptions& options);

}  // namespace khub
