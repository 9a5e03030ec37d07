#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include "base/text.hpp"
#include "base/version.hpp"

namespace khub {

/// What a Torch was built for.
struct TorchBackend {
    /// As variant names spell it in full.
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
    /// For Torch's file. Throws `Errc::invalid_input` for a toolkit that is no version.
    [[nodiscard]] TorchBackend torch_backend() const;

private:
    Strings lines_;
    std::string origin_;
};

/// A Python module that, once installed, takes over whatever Torch was built for.
struct TorchExtension {
    std::string_view module;
    std::string_view backend;
};

inline constexpr std::array torch_extensions{TorchExtension{"torch_neuronx", "neuron"}};

/// Of a package's version, such as `2.9.0a0+145a3a7`. Throws `Errc::invalid_input` unless it starts
/// with a number.
Version major_minor_of(std::string_view version, std::string_view origin);
/// Whether a package's version is a nightly, an alpha, a beta or a candidate.
bool is_prerelease(std::string_view version);

}  // namespace khub
