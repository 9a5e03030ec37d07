#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/verdict.hpp"
#include "scan/compatibility_tags.hpp"
#include "scan/package_metadata.hpp"
#include "scan/package_version.hpp"
#include "wheel/wheel_label.hpp"

namespace khub {

/// The Python and Torch that a wheel is picked for. Judges a wheel's label and metadata against
/// them.
struct WheelStack {
    /// `Python 3.12, Torch 2.13 with CUDA 13.0`.
    [[nodiscard]] std::string to_string() const;
    /// `Torch 2.10 with CUDA 12 and the C++11 ABI`; empty if the label is empty.
    [[nodiscard]] std::string describe(const WheelLabel& label) const;

    // Both overloads give only `no` reasons. The topics that another Torch could fix are
    // `framework`, `framework-version`, `backend`, `toolkit-version` and `cxx-abi`.

    [[nodiscard]] Judgement judge(const WheelLabel& label) const;
    [[nodiscard]] Judgement judge(const PackageMetadata& metadata, const Strings& extras) const;

    /// The requirements that an installer would follow here. An unreadable marker counts as true.
    [[nodiscard]] std::vector<PackageRequirement> requirements_of(const PackageMetadata& metadata,
                                                                  const Strings& extras) const;

    /// `platform.python` is always set.
    WheelPlatform platform;
    // Lists, because a target that names no patch release stands for every patch release.
    std::vector<PackageVersion> pythons;
    std::vector<PackageVersion> torches;

    /// Torch's backend, else the machine's.
    std::string backend;
    std::optional<Version> toolkit;
    std::optional<bool> cxx11_abi;
    /// The year and month of NVIDIA's container, if Torch comes from such a container.
    std::optional<Version> container;

    BackendWords backend_words;
    /// Display names by backend, such as `CUDA` for `cuda`.
    std::map<std::string, std::string> toolkit_titles;
};

/// Major and minor.
Version minor_release_of(const PackageVersion& version);

}  // namespace khub
