#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "base/files.hpp"
#include "base/text.hpp"
#include "base/version.hpp"
#include "binary/root.hpp"

namespace khub {

/// What a Torch was built for.
struct TorchBackend {
    /// The backend's full name: `cuda`, not `cu`.
    std::string name;
    /// Major and minor.
    std::optional<Version> toolkit;
};

/// The generated `version.py` or `_version.py` of a Python package, read without running it.
class VersionFile {
public:
    /// `origin` names the text in errors.
    VersionFile(std::string_view text, std::string origin)
        : lines_(split_lines(text)), origin_(std::move(origin)) {}

    /// `__version__`.
    [[nodiscard]] std::optional<std::string> version() const;
    /// For Torch's `version.py`. Throws `Errc::invalid_input` if the toolkit's version is
    /// malformed.
    [[nodiscard]] TorchBackend torch_backend() const;

private:
    Strings lines_;
    std::string origin_;
};

/// A Python module that, once installed, sets Torch's backend, whatever Torch was built for.
struct TorchExtension {
    std::string_view module;
    std::string_view backend;
};

inline constexpr std::array torch_extensions{TorchExtension{"torch_neuronx", "neuron"}};

/// The major and minor of a package's version, such as `2.9.0a0+145a3a7`. Throws
/// `Errc::invalid_input` unless the version starts with a number.
Version major_minor_of(std::string_view version, std::string_view origin);
/// Whether a package's version is a nightly, an alpha, a beta or a candidate.
bool is_prerelease(std::string_view version);

/// As variant names spell it: `x86_64`, `linux`.
struct HostPlatform {
    std::string machine;
    std::string os;
};

HostPlatform this_platform();

/// An installed Python package that kernels are built against.
struct InstalledFramework {
    /// The package's folder, with `lib/` and `include/` inside.
    fs::path folder;
    /// As the package spells it: `2.9.0a0+145a3a7bda.nv25.10`.
    std::string full_version;
    /// Major and minor.
    Version version;
    /// The file that the version was read from, which changes with every upgrade.
    fs::path version_file;
};

struct InstalledTorch : InstalledFramework {
    /// A nightly, alpha, beta or release candidate, whose C++ ABI may differ from the final
    /// release's.
    bool prerelease = false;
    /// The full name of the backend that Torch was built for: `cpu`, `cuda`, `rocm`, `xpu`, `metal`
    /// on macOS, or `neuron` in an environment that has `torch_neuronx`.
    std::string backend;
    /// Major and minor of that backend's toolkit.
    std::optional<Version> toolkit;
};

/// Throws `Errc::invalid_input` unless `full_version` starts with a number.
InstalledFramework describe_framework(const fs::path& folder, const std::string& full_version,
                                      const fs::path& version_file);
/// Nothing unless `version_file`, a generated module in `folder`, sets `__version__`.
std::optional<InstalledFramework> read_framework(const fs::path& folder,
                                                 std::string_view version_file,
                                                 const Root& root = {});

/// Reads `version.py` in Torch's folder. Throws `Errc::invalid_input` if it states no version.
InstalledTorch read_torch(const fs::path& folder, const Root& root = {});

/// Whether Torch uses libstdc++'s C++11 ABI, by the symbols of `lib/libc10.so`. Nothing without
/// that file.
std::optional<bool> read_torch_cxx11_abi(const fs::path& folder, const Root& root = {});

}  // namespace khub
