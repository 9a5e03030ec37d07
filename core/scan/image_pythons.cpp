#include "scan/image_pythons.hpp"

#include <algorithm>
#include <set>

#include "scan/native_package.hpp"

namespace khub {
namespace {

/// Deep enough for `/home/user/miniconda/envs/name` and `/root/.pyenv/versions/3.12.1`.
constexpr int max_search_depth = 5;

std::optional<PythonEnvironment> open_if_python(const Root& root, const fs::path& program) {
    try {
        return root.has_file(program) ? std::optional(PythonEnvironment::open_in(root, program))
                                      : std::nullopt;
    } catch (const Error& error) {
        // The program is a version manager's shim, or Python 2.
        error.rethrow_unless(Errc::usage);
        return std::nullopt;
    }
}

std::optional<PythonEnvironment> python_in_bin(const Root& root, const fs::path& bin) {
    Strings names{"python3", "python"};
    std::ranges::copy_if(root.has_folder(bin) ? root.list(bin) : Strings(),
                         std::back_inserter(names), [](const std::string& name) {
                             return name.starts_with("python3.") && !contains(name, "-");
                         });
    for (const std::string& name : names) {
        if (auto python = open_if_python(root, root.follow(bin) / name)) {
            return python;
        }
    }
    return std::nullopt;
}

/// A venv that was copied from a build stage may point at a Python that the image lacks.
std::optional<PythonEnvironment> python_in_prefix(const Root& root, const fs::path& prefix,
                                                  bool is_required) {
    auto python = python_in_bin(root, prefix / "bin");
    if (!python && is_required && root.has_file(prefix / "pyvenv.cfg")) {
        throw Error(
            Errc::link_check,
            fmt::format("the environment `{}` has lost its interpreter, so nothing in it loads",
                        root.spell(prefix.native())))
            .with_hint("build the image on the Python that the environment was made with");
    }
    return python;
}

std::optional<PythonEnvironment> python_by_variables(const Root& root) {
    std::vector<fs::path> folders;
    for (const char* name : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
        if (const auto prefix = root.variable(name)) {
            folders.push_back(root.place_of(*prefix) / "bin");
        }
    }
    for (const std::string& folder : split(root.variable("PATH").value_or(""), ':')) {
        if (folder.starts_with('/')) {
            folders.push_back(root.place_of(folder));
        }
    }
    for (const fs::path& folder : folders) {
        const fs::path bin = root.follow(folder);
        if (auto python = bin.filename() == "bin" ? python_in_prefix(root, bin.parent_path(), true)
                                                  : python_in_bin(root, bin)) {
            return python;
        }
    }
    return std::nullopt;
}

void search_for_pythons(const Root& root, const fs::path& folder, int depth,
                        std::vector<PythonEnvironment>& found) {
    static const Strings passed_over{".cache",       "bin",  "dev",  "include", "lib", "lib64",
                                     "node_modules", "pkgs", "proc", "share",   "sys"};
    if (auto python = python_in_prefix(root, folder, false)) {
        const auto is_same = [&](const PythonEnvironment& other) {
            return other.install_folder() == python->install_folder();
        };
        if (std::ranges::none_of(found, is_same)) {
            found.push_back(*python);
        }
    }
    std::error_code ignored;
    std::set<fs::path> below;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
        if (!entry.is_symlink(ignored) && entry.is_directory(ignored) &&
            !contains(passed_over, entry.path().filename().native())) {
            below.insert(entry.path());
        }
    }
    for (const fs::path& child : depth < max_search_depth ? below : std::set<fs::path>()) {
        search_for_pythons(root, child, depth + 1, found);
    }
}

}  // namespace

std::vector<PythonEnvironment> find_image_pythons(const Root& root,
                                                  const std::optional<std::string>& requested) {
    if (requested) {
        const fs::path place = root.place_of(*requested);
        if (const auto python =
                root.has_folder(place)
                    ? python_in_prefix(root, root.follow(place), true)
                    : open_if_python(root, root.follow(place.parent_path()) / place.filename())) {
            return {*python};
        }
    }
    std::vector<fs::path> unused;
    if (const auto python = python_by_variables(root);
        python && (python->is_isolated() || !find_native_packages(*python, unused).empty())) {
        return {*python};
    }
    std::vector<PythonEnvironment> found;
    search_for_pythons(root, root.resolve(root.place_of("/")), 0, found);
    return found;
}

}  // namespace khub
