#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/verdict.hpp"
#include "base/version.hpp"

namespace khub {

/// The CPython on Linux that a wheel is wanted for. What is not known rules out nothing.
struct WheelPlatform {
    std::string cpu;
    /// Major and minor.
    std::optional<Version> python;
    bool free_threaded = false;
    std::optional<Version> glibc;
};

/// The three sets of tags in a wheel's file name.
struct CompatibilityTags {
    /// Nothing for a name without tags. A variant's label may follow them.
    static std::optional<CompatibilityTags> of_file(std::string_view file_name);

    /// `no` if no installer there would take the wheel.
    [[nodiscard]] Judgement judge(const WheelPlatform& platform) const;
    /// Installers prefer the wheel with the lowest. Nothing for one that they would not take.
    [[nodiscard]] std::optional<int> rank(const WheelPlatform& platform) const;

    Strings pythons;
    Strings abis;
    Strings platforms;
};

}  // namespace khub
