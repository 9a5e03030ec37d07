#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/verdict.hpp"
#include "base/version.hpp"

namespace khub {

/// The CPython on Linux that a wheel is wanted for. A field that is not known rules out no wheel.
struct WheelPlatform {
    std::string cpu;
    /// Major and minor.
    std::optional<Version> python;
    bool free_threaded = false;
    std::optional<Version> glibc;
};

/// The three sets of tags in a wheel's file name.
struct CompatibilityTags {
    /// Returns nothing for a name without tags. A wheel variant's label may follow the tags.
    static std::optional<CompatibilityTags> of_file(std::string_view file_name);

    /// Gives `no` if installers on the platform would refuse the wheel.
    [[nodiscard]] Judgement judge(const WheelPlatform& platform) const;
    /// Installers prefer the wheel with the lowest rank. Returns nothing if they would refuse the
    /// wheel.
    [[nodiscard]] std::optional<int> rank(const WheelPlatform& platform) const;

    Strings pythons;
    Strings abis;
    Strings platforms;
};

}  // namespace khub
