#pragma once

#include <vector>

#include "environment/python_environment.hpp"

namespace khub {

/// Where an interpreter's files are, worked out as CPython's start-up and `site` module do.
struct PythonLayout {
    EnvironmentKind kind = EnvironmentKind::system;
    fs::path interpreter;
    fs::path base_interpreter;
    fs::path prefix;
    fs::path base_prefix;
    fs::path standard_library;
    Version version;
    bool free_threaded = false;
    fs::path install_folder;
    /// In the order of `sys.path`; some may not exist.
    std::vector<fs::path> site_packages;

    /// `interpreter` is absolute, and its symlinks are not resolved: they lead out of a virtual
    /// environment. Throws `Errc::usage` if it is no CPython 3.
    static PythonLayout read(const fs::path& interpreter);

    /// `python3.12`, `python3.13t`.
    [[nodiscard]] std::string versioned_name() const;
};

}  // namespace khub
