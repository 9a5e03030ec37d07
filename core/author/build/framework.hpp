#pragma once

#include <optional>
#include <string>

#include "environment/python_environment.hpp"
#include "format/manifest.hpp"
#include "format/variant.hpp"

namespace khub {

/// What it takes to compile and link against the Torch or tvm-ffi of a Python environment.
struct FrameworkSetup {
    /// `torch` or `tvm-ffi`.
    std::string name;
    InstalledFramework installed;
    /// The folder of its headers, which in conda is not inside the package.
    fs::path headers;
    /// The toolkit that it was built with, if that is this backend's.
    std::optional<Version> toolkit;
    /// The framework's part of the build's name.
    VariantName variant;
    int cxx_standard = 17;
    Strings defines;
    Strings includes;
    Strings link_flags;
    /// The macro that tells the sources the build's id.
    std::string id_macro;
    /// What follows the id in the library's name.
    std::string library_suffix;

    /// Throws if the framework or a header is absent, or its version is outside the manifest's.
    static FrameworkSetup find(const FrameworkTable& table, const std::string& backend,
                               const PythonEnvironment& python);
};

}  // namespace khub
