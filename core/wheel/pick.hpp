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
    /// The limit applies to each requirement separately.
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
    /// Never contains a login.
    std::string url;
    std::string sha256;
    Judgement judgement;
};

/// Picks for each requirement the highest version that has a wheel that works on this machine or
/// the target. Nothing is installed unless every requirement has a wheel.
std::vector<PickedWheel> pick_wheels(Services& services, const PickOptions& options);

}  // namespace khub
