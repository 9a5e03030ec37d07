#pragma once

#include <set>
#include <string>

#include "author/build/kernel_source.hpp"

namespace khub {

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
