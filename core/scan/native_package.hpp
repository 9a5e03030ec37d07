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

/// What a scan gives one verdict: a distribution, a kernel or a lone library.
struct NativePackage {
    /// Normalised as on PyPI.
    std::string name;
    std::string version;
    /// The site folder, or the kernel's.
    fs::path folder;
    /// Relative to `folder`, and sorted.
    Strings libraries;
    /// The Python modules with which importing it starts.
    std::vector<TraceRequest::Root> entries;
    /// The normalised names of the distributions that it requires, without those of its extras.
    Strings requirements;
    /// The only major and minor of Torch that it allows.
    std::optional<Version> torch_pin;
    /// It is one library, which the user means to load.
    bool is_lone_library = false;
    /// The files and folders that were read to learn all this.
    std::vector<fs::path> consulted;

    /// From the paths of its files, relative to `folder`, and the text of its `METADATA`.
    static NativePackage of_files(std::string name, std::string version, const fs::path& folder,
                                  const Strings& files, std::string_view metadata);
};

/// The paths in a distribution's `RECORD`.
Strings read_record(std::string_view text);

/// The files below `folder` / `top`, relative to `folder`. Only a link at `top` itself is followed
/// to a folder.
Strings files_below(const Root& root, const fs::path& folder, const std::string& top);

/// The environment's distributions that have libraries, and conda's packages that put libraries
/// into its site folder without one. Every path that was read is added to `consulted`.
std::vector<NativePackage> find_native_packages(const PythonEnvironment& python,
                                                std::vector<fs::path>& consulted);

}  // namespace khub
