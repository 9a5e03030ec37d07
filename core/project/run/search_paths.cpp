#include "project/run/search_paths.hpp"

#include <fmt/format.h>
#include "base/error.hpp"
#include "base/process.hpp"

namespace khub {

std::string search_path_with(const char* variable, const fs::path& folder) {
    Strings folders = {folder.string()};
    if (contains(folders.front(), ":")) {
        throw Error(Errc::failure, fmt::format("`{}` cannot be put in {}, since it has a colon",
                                               folder.string(), variable));
    }
    if (const auto old = get_nonempty_variable(variable)) {
        for (const std::string& entry : split(*old, ':')) {
            if (entry != folders.front()) {
                folders.push_back(entry);
            }
        }
    }
    return join(folders, ":");
}

fs::path python_files_folder() {
    fs::path hook = executable_path().parent_path().parent_path() / "lib/khub/python";
    if (!is_file(hook / "sitecustomize.py")) {
        throw Error(Errc::failure,
                    fmt::format("khub's Python files are missing from `{}`", hook.string()))
            .with_hint("install khub again, with its `lib` folder beside `bin`");
    }
    return hook;
}

}  // namespace khub
