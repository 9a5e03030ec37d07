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
    /// The warnings from reading the manifest. Each starts with its position in the file.
    Strings warnings;

    /// Returns nothing if the folder has no `build.toml`. Throws `Errc::invalid_input` if the file
    /// is invalid.
    static std::optional<KernelSource> find(const fs::path& folder);
    /// Like `find`, but also throws if there is no `build.toml`.
    static KernelSource load(const fs::path& folder);

    /// The folder of the Python package, relative to `folder`.
    [[nodiscard]] fs::path python_package() const;
    /// A message for each listed file or folder that is absent, starting with its position in the
    /// manifest.
    [[nodiscard]] Strings missing_files() const;
};

/// Normalises a path from the manifest: `a/b.cpp` for `./a//b.cpp`.
std::string normal_path(const std::string& path);

/// The native code in a kernel's folder. Paths are normalised, and relative to that folder.
struct NativeFiles {
    /// The files that some table lists in `src` to be compiled.
    std::set<std::string> sources;
    /// Every other file that the sources may include, listed or not.
    std::set<std::string> headers;

    static NativeFiles find(const KernelSource& source);
};

/// The files of the Python package that belong in a build, relative to the package. Throws if the
/// package has no `__init__.py`.
Strings python_files(const KernelSource& source);

}  // namespace khub
