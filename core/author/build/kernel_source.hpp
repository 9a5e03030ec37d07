#pragma once

#include <optional>
#include <set>
#include <string>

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

/// A manifest's path in its one spelling: `a/b.cpp` for `./a//b.cpp`.
std::string normal_path(const std::string& path);

/// The native code in a kernel's folder. Paths are normal, and relative to that folder.
struct NativeFiles {
    /// Those that some table lists in `src` to be compiled.
    std::set<std::string> sources;
    /// Whatever else they may include, listed or not.
    std::set<std::string> headers;

    static NativeFiles find(const KernelSource& source);
};

/// The files of the Python package that belong in a build, relative to the package. Throws if the
/// package has no `__init__.py`.
Strings python_files(const KernelSource& source);

}  // namespace khub
