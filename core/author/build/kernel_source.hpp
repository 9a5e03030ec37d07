#pragma once

#include <optional>

#include "base/files.hpp"
#include "format/manifest.hpp"

namespace khub {

/// An author's folder: its `build.toml`, and `[package]` of its `khub.toml` if it has one.
struct KernelSource {
    fs::path folder;
    Manifest manifest;
    PackageTable package;
    /// From reading the manifest; each begins with its place.
    Strings warnings;

    /// Nothing if the folder has no `build.toml`. Throws `Errc::invalid_input` for a bad one.
    static std::optional<KernelSource> find(const fs::path& folder);
    /// The same, but its absence is an error too.
    static KernelSource load(const fs::path& folder);

    /// The folder of the Python package, relative to `folder`.
    [[nodiscard]] fs::path python_package() const;
    /// A message, which begins with its place, for each listed file or folder that is absent.
    [[nodiscard]] Strings missing_files() const;
};

}  // namespace khub
