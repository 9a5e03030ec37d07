#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/version.hpp"
#include "binary/root.hpp"
#include "check/import_trace.hpp"
#include "environment/python_environment.hpp"

namespace khub {

/// The unit that a scan gives a verdict on: a distribution, a kernel or a single library.
struct NativePackage {
    /// Normalised as on PyPI.
    std::string name;
    std::string version;
    /// The site folder, or the kernel's.
    fs::path folder;
    /// Relative to `folder`, and sorted.
    Strings libraries;
    /// The Python modules at which importing the package starts.
    std::vector<TraceRequest::Root> entries;
    /// The normalised names of the required distributions, not counting extras.
    Strings requirements;
    /// Set if the package allows only one major and minor version of Torch.
    std::optional<Version> torch_pin;
    /// The package is a single library that the user named, so it is certain to be loaded.
    bool is_lone_library = false;
    /// The files and folders that were read to learn all this.
    std::vector<fs::path> consulted;

    /// `files` are relative to `folder`, and `metadata` is the text of the package's `METADATA`.
    static NativePackage of_files(std::string name, std::string version, const fs::path& folder,
                                  const Strings& files, std::string_view metadata);
};

/// The paths in a distribution's `RECORD`.
Strings read_record(std::string_view text);

/// The files below `folder` / `top`, relative to `folder`. Symlinks to folders are not followed,
/// except for `top` itself.
Strings files_below(const Root& root, const fs::path& folder, const std::string& top);

/// The environment's distributions that have libraries, and the conda packages that put libraries
/// in its site folder without a distribution. Every path that was read is added to `consulted`.
std::vector<NativePackage> find_native_packages(const PythonEnvironment& python,
                                                std::vector<fs::path>& consulted);

}  // namespace khub
