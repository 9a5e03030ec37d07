#pragma once

#include <algorithm>
#include <map>
#include <optional>

#include "base/files.hpp"

namespace khub {

/// Where among a build's `files` its `__init__.py` lies, as the loader in
/// packaging/python/khub/_loader/builds.py decides: an empty path, or for the oldest builds a
/// folder. Of several folders, one with one of the kernel's `names` counts.
inline std::optional<fs::path> find_package_folder(const Strings& files, const Strings& names) {
    if (contains(files, "__init__.py")) {
        return fs::path();
    }
    Strings folders;
    for (const std::string& file : files) {
        if (file.ends_with("/__init__.py") && std::ranges::count(file, '/') == 1) {
            folders.push_back(file.substr(0, file.find('/')));
        }
    }
    for (const std::string& folder : folders) {
        if (folders.size() == 1 || contains(names, folder)) {
            return folder;
        }
    }
    return std::nullopt;
}

/// Type checkers and editors read a package from the folder of this name, if there is one. The
/// package itself only loads the kernel, and would show them nothing.
inline std::string stubs_folder_name(const std::string& module) {
    return module + "-stubs";
}

/// What the package itself needs for mypy, which takes only submodules from the stubs folder.
/// `source` is the kernel's `__init__.py`.
inline std::map<std::string, std::string> typed_package_files(const std::string& source) {
    if (contains(source, "__all__")) {
        return {{"py.typed", ""}, {"__init__.pyi", source}};
    }
    // A `.pyi` file would hide the names that it imports, unless they come by a star.
    return {{"py.typed", ""}, {"__init__.pyi", "from ._source import *\n"}, {"_source.py", source}};
}

}  // namespace khub
