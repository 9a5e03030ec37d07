#pragma once

#include <string>
#include <vector>

#include "environment/link.hpp"

namespace khub {

/// The compatibility that a wheel declares.
struct WheelTags {
    /// `cp39-abi3-manylinux_2_28_x86_64`.
    std::string tag;
    Version oldest_python;
    bool is_pure = true;
};

/// Derives the tags from what the builds' libraries really need. All builds must be for one CPU
/// architecture and operating system.
WheelTags wheel_tags_of(const std::vector<const LinkedBuild*>& builds);

/// The requirements on Torch and tvm-ffi that hold whichever of `variants` is loaded.
Strings framework_requirements(const Strings& variants);

}  // namespace khub
