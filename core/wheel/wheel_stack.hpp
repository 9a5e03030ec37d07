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

/// The Python and the Torch that a wheel is picked for. It judges what a wheel says of itself.
struct WheelStack {
    /// `Python 3.12, Torch 2.13 with CUDA 13.0`.
    [[nodiscard]] std::string to_string() const;
    /// `Torch 2.10 with CUDA 12 and the C++11 ABI`; empty if the label says nothing.
    [[nodiscard]] std::string describe(const WheelLabel& label) const;

    // Both give `no` or nothing. The topics of what another Torch would cure are `framework`,
    // `framework-version`, `backend`, `toolkit-version` and `cxx-abi`.

    [[nodiscard]] Judgement judge(const WheelLabel& label) const;
    [[nodiscard]] Judgement judge(const PackageMetadata& metadata, const Strings& extras) const;

    /// Those that an installer would follow here. A marker that cannot be read counts as true.
    [[nodiscard]] std::vector<PackageRequirement> requirements_of(const PackageMetadata& metadata,
                                                                  const Strings& extras) const;

    /// Its Python is known.
    WheelPlatform platform;
    // A target that names no patch stands for each, so these have one version or many.
    std::vector<PackageVersion> pythons;
    std::vector<PackageVersion> torches;

    /// Torch's, else the machine's.
    std::string backend;
    std::optional<Version> toolkit;
    std::optional<bool> cxx11_abi;
    /// The year and month of NVIDIA's container, if Torch is from one.
    std::optional<Version> container;

    BackendWords backend_words;
    /// From `cuda` to `CUDA`.
    std::map<std::string, std::string> toolkit_titles;
};

/// Major and minor.
Version minor_release_of(const PackageVersion& version);

}  // namespace khub
