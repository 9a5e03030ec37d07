#pragma once

#include <algorithm>
#include <map>
#include <optional>

#include "base/files.hpp"

namespace khub {

/// The folder among a build's `files` that holds its `__init__.py`: an empty path or, for the
/// oldest builds, a subfolder. If several subfolders have one, the folder named in `names` wins.
/// Must agree with packaging/python/khub/_loader/builds.py.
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

/// Type checkers and editors read a package's names from the folder of this name, if it exists. The
/// link's own package only loads the kernel, and would show them nothing.
inline std::string stubs_folder_name(const std::string& module) {
    return module + "-stubs";
}

/// The files that the link's own package needs for mypy, which reads only submodules from the stubs
/// folder. `source` is the kernel's `__init__.py`.
inline std::map<std::string, std::string> typed_package_files(const std::string& source) {
    if (contains(source, "__all__")) {
        return {{"py.typed", ""}, {"__init__.pyi", source}};
    }
    // A `.pyi` file does not re-export the names that it imports, except with `import *`.
    return {{"py.typed", ""}, {"__init__.pyi", "from ._source import *\n"}, {"_source.py", source}};
}

}  // namespace khub
