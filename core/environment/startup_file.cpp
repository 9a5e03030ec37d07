#include "environment/startup_file.hpp"

#include <unistd.h>

#include <span>

#include "base/encoding.hpp"
#include "base/parallel.hpp"
#include "environment/link.hpp"
#include "environment/site_package.hpp"

namespace khub {

std::span<const EmbeddedFile> python_hook_files();

namespace {

constexpr std::string_view hook_package = "_khub_hook";

// Python compiles this line at every start, so it must be cheap. The finder is a function instead
// of a class, and the code that is needed only for `import kernels` is kept in a string.
constexpr std::string_view hook_line =
    R"py(import sys;hook=hook.find_spec=lambda name,*_,**__:eval(r"""exec()py"
    R"py("try:s=__import__('_khub_hook').find_kernels()\nexcept Exception as e:s=print('khub: )py"
    R"py(khub.lock is not applied; run `khub sync`, or delete khub.pth:',e,file=sys.stderr)",)py"
    R"py(g:={"sys":sys})or g["s"]""")if name=="kernels"else None;sys.meta_path[:0]=hook,)py"
    "\n";

fs::path bound_plans_folder(const PythonEnvironment& environment) {
    return environment.link_folder() / hook_package / "plans";
}

/// This folder has two files: `project`, with the project's path, and `plan.json`.
fs::path bound_plan_folder(const PythonEnvironment& environment, const fs::path& project) {
    return bound_plans_folder(environment) / quick_hash_hex(project.native());
}

/// The link folder is named by a relative path, so that the environment can be moved.
std::string startup_text(const fs::path& install_folder, const fs::path& link_folder) {
    return fmt::format("# Made by khub.\n{}\n{}",
                       link_folder.lexically_relative(install_folder).native(),
                       is_folder(link_folder / hook_package / "plans") ? hook_line : "");
}

fs::path place_in_hook(const PythonEnvironment& environment, const EmbeddedFile& file) {
    const fs::path name = fs::path(file.name).filename();
    return environment.link_folder() / hook_package /
           (contains(file.name, "/stubs/")     ? "__init__.py"
            : contains(file.name, "/_loader/") ? "_loader" / name
                                               : name);
}

bool holds_text(const fs::path& file, std::string_view text) {
    return is_file(file) && read_file_if_exists(file) == text;
}

void write_hook_package(const PythonEnvironment& environment) {
    std::vector<EmbeddedFile> outdated;
    for (const EmbeddedFile& file : python_hook_files()) {
        const fs::path place = place_in_hook(environment, file);
        if (!is_file(place) || content_of(place) != file.content) {
            outdated.push_back(file);
        }
    }
    // Each write waits for the disk, so let them wait together.
    parallel_for(outdated.size(), outdated.size(), [&](std::size_t index) {
        replace_file(place_in_hook(environment, outdated[index]), outdated[index].content);
    });
}

}  // namespace

bool write_startup_file(const PythonEnvironment& environment) {
    const fs::path links = environment.link_folder();
    if (is_folder(links) && startup_file_damage(environment.install_folder(), links).empty()) {
        return false;
    }
    make_folders(links);
    replace_file(environment.install_folder() / startup_file_name,
                 startup_text(environment.install_folder(), links));
    return true;
}

void remove_unused_startup_file(const PythonEnvironment& environment) {
    const fs::path bytecode = environment.link_folder() / "__pycache__";
    if (list_folder(environment.link_folder()) == Strings{bytecode.filename()}) {
        remove_tree(bytecode);
    }
    if (rmdir(environment.link_folder().c_str()) == 0) {
        remove_tree(environment.install_folder() / startup_file_name);
    }
}

std::string startup_file_damage(const fs::path& install_folder, const fs::path& link_folder) {
    const fs::path file = install_folder / startup_file_name;
    return holds_text(file, startup_text(install_folder, link_folder))
               ? ""
               : fmt::format("`{}` is missing or changed", file.native());
}

std::optional<std::string> read_bound_plan(const PythonEnvironment& environment,
                                           const fs::path& project) {
    return read_file_if_exists(bound_plan_folder(environment, project) / "plan.json");
}

std::vector<fs::path> bound_projects(const PythonEnvironment& environment) {
    std::vector<fs::path> projects;
    const fs::path plans = bound_plans_folder(environment);
    for (const std::string& name : list_folder(plans)) {
        if (const auto project = read_file_if_exists(plans / name / "project")) {
            projects.emplace_back(*project);
        }
    }
    return projects;
}

std::string hook_damage(const PythonEnvironment& environment) {
    if (!is_folder(bound_plans_folder(environment))) {
        return {};
    }
    for (const EmbeddedFile& file : python_hook_files()) {
        if (const fs::path place = place_in_hook(environment, file);
            !holds_text(place, file.content)) {
            return fmt::format("`{}` is missing or changed", place.native());
        }
    }
    return startup_file_damage(environment.install_folder(), environment.link_folder());
}

void bind_plan(const PythonEnvironment& environment, const fs::path& project,
               const std::optional<std::string>& plan) {
    const fs::path folder = bound_plan_folder(environment, project);
    if (!plan && !is_folder(folder.parent_path())) {
        return;
    }
    if (plan) {
        write_hook_package(environment);
        replace_file(folder / "project", project.native());
        replace_file(folder / "plan.json", *plan);
    } else {
        remove_tree(folder);
    }
    for (const fs::path& other : bound_projects(environment)) {
        if (other != project && is_vanished_project(other)) {
            remove_tree(bound_plan_folder(environment, other));
        }
    }
    // Remove the hook's line from the startup file before removing the package that the line
    // imports.
    const bool is_unused = list_folder(folder.parent_path()).empty();
    if (is_unused) {
        remove_tree(folder.parent_path());
    }
    write_startup_file(environment);
    if (is_unused) {
        remove_package(environment.link_folder() / hook_package);
        remove_unused_startup_file(environment);
    }
}

}  // namespace khub
