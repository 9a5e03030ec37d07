#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/files.hpp"
#include "base/version.hpp"

namespace khub {

/// An installed Python package that kernels are built against.
struct InstalledFramework {
    /// The package's folder, with `lib/` and `include/` inside.
    fs::path folder;
    /// As the package spells it: `2.9.0a0+145a3a7bda.nv25.10`.
    std::string full_version;
    /// Major and minor.
    Version version;
    /// The file that the version came from; it changes with every upgrade.
    fs::path version_file;
};

struct InstalledTorch : InstalledFramework {
    /// A nightly, alpha, beta or candidate, whose C++ ABI need not be that of its release.
    bool prerelease = false;
    /// What it was built for, as variant names spell it in full: `cpu`, `cuda`, `rocm`, `xpu`,
    /// `metal` on macOS, and `neuron` in an environment that has `torch_neuronx`.
    std::string backend;
    /// Major and minor of that backend's toolkit.
    std::optional<Version> toolkit;
};

/// Throws `Errc::invalid_input` unless `full_version` starts with a number.
InstalledFramework describe_framework(const fs::path& folder, const std::string& full_version,
                                      const fs::path& version_file);
/// Nothing unless `version_file`, a generated module in `folder`, sets `__version__`.
std::optional<InstalledFramework> read_framework(const fs::path& folder,
                                                 std::string_view version_file);

/// Reads `version.py` in Torch's folder. Throws `Errc::invalid_input` if it states no version.
InstalledTorch read_torch(const fs::path& folder);

/// Whether Torch uses libstdc++'s C++11 ABI, by the symbols of `lib/libc10.so`. Nothing without
/// that file.
std::optional<bool> read_torch_cxx11_abi(const fs::path& folder);

}  // namespace khub
