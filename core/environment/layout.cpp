#include "environment/layout.hpp"

#include <fmt/format.h>

#include <map>

#include "base/error.hpp"
#include "base/process.hpp"

namespace khub {
namespace {

constexpr std::size_t max_venv_config_bytes = std::size_t{1} << 20;

struct VenvConfig {
    fs::path prefix;
    std::map<std::string, std::string> values;

    [[nodiscard]] std::string get(const std::string& key, std::string_view absent = {}) const {
        const auto found = values.find(key);
        return found == values.end() ? std::string(absent) : found->second;
    }
};

std::optional<VenvConfig> read_venv_config(const fs::path& interpreter) {
    const fs::path prefix = interpreter.parent_path().parent_path();
    for (const fs::path& folder : {prefix, interpreter.parent_path()}) {
        const auto text = read_file_if_exists(folder / "pyvenv.cfg", max_venv_config_bytes);
        if (!text) {
            continue;
        }
        VenvConfig config{prefix, {}};
        for (const std::string_view line : split_lines(*text)) {
            if (const auto equals = line.find('='); equals != std::string_view::npos) {
                config.values[to_lower(trim(line.substr(0, equals)))] =
                    trim(line.substr(equals + 1));
            }
        }
        return config;
    }
    return std::nullopt;
}

fs::path resolved(const fs::path& path) {
    std::error_code ignored;
    const fs::path real = fs::canonical(path, ignored);
    return real.empty() ? path : real;
}

/// 3.13 for `python3.13` and `python3.13t`.
std::optional<Version> version_in_name(std::string_view name) {
    if (!name.starts_with("python3.")) {
        return std::nullopt;
    }
    const auto version = Version::parse_prefix(name.substr(std::string_view("python").size()));
    return version ? std::optional(version->major_minor()) : std::nullopt;
}

/// The names that the standard library's folder may have under `lib`, the likeliest first.
Strings library_names(const fs::path& lib, const std::optional<Version>& version,
                      bool free_threaded) {
    if (version) {
        const std::string name = "python" + version->to_string();
        return free_threaded ? Strings{name + "t"} : Strings{name, name + "t"};
    }
    Strings names;
    for (const std::string& name : list_folder(lib)) {
        // conda has a symlink `python3.1` to the real folder.
        std::error_code ignored;
        if (version_in_name(name) && !fs::is_symlink(lib / name, ignored)) {
            names.push_back(name);
        }
    }
    return names;
}

std::optional<fs::path> find_standard_library(const fs::path& executable,
                                              const std::optional<Version>& version,
                                              bool free_threaded) {
    for (fs::path prefix = executable.parent_path(); prefix.has_relative_path();) {
        prefix = prefix.parent_path();
        for (const fs::path& lib : {prefix / "lib", prefix / "lib64"}) {
            for (const std::string& name : library_names(lib, version, free_threaded)) {
                if (is_file(lib / name / "os.py")) {
                    return lib / name;
                }
            }
        }
        // Further up, an unnamed version would be found in some other Python's folder.
        if (!version) {
            break;
        }
    }
    return std::nullopt;
}

/// A virtual environment made with `--copies` has no symlink to follow.
fs::path base_interpreter_of(const fs::path& interpreter, const std::optional<VenvConfig>& venv,
                             const std::optional<Version>& version) {
    fs::path real = resolved(interpreter);
    if (!venv || real.parent_path() != resolved(interpreter.parent_path())) {
        return real;
    }
    const fs::path home = venv->get("home");
    for (const fs::path& candidate :
         {fs::path(venv->get("executable")), fs::path(venv->get("base-executable")),
          home / ("python" + (version ? version->to_string() : "3")), home / "python3"}) {
        if (candidate.is_absolute() && is_file(candidate)) {
            return resolved(candidate);
        }
    }
    return real;
}

/// The site folders of an installed Python, first the one that pip installs into.
std::vector<fs::path> base_site_packages(const PythonLayout& layout) {
    const fs::path& prefix = layout.base_prefix;
    const std::string name = layout.versioned_name();
    const fs::path debian = prefix / "lib/python3/dist-packages";
    if (is_folder(debian)) {
        return {prefix / "local/lib" / name / "dist-packages", debian,
                layout.standard_library / "dist-packages"};
    }
    std::vector<fs::path> folders;
    // Fedora and its relatives keep what pip installs apart from their own packages.
    if (prefix == "/usr" && layout.standard_library.parent_path().filename() == "lib64") {
        folders = {prefix / "local/lib64" / name / "site-packages",
                   prefix / "local/lib" / name / "site-packages"};
    }
    folders.push_back(layout.standard_library / "site-packages");
    folders.push_back(prefix / "lib" / name / "site-packages");
    return folders;
}

void find_site_packages(PythonLayout& layout, const std::optional<VenvConfig>& venv) {
    const fs::path below_lib = fs::path(layout.versioned_name()) / "site-packages";
    if (venv) {
        layout.install_folder = layout.prefix / "lib" / below_lib;
        layout.site_packages = {layout.install_folder};
        if (to_lower(venv->get("include-system-site-packages", "true")) != "true") {
            return;
        }
    }
    if (!get_nonempty_variable("PYTHONNOUSERSITE")) {
        const auto user_base = get_nonempty_variable("PYTHONUSERBASE");
        const fs::path user = user_base ? fs::path(*user_base) : home_folder() / ".local";
        layout.site_packages.push_back(user / "lib" / below_lib);
    }
    const auto base = base_site_packages(layout);
    layout.site_packages.insert(layout.site_packages.end(), base.begin(), base.end());
    if (!venv) {
        layout.install_folder = base.front();
    }
}

}  // namespace

std::string PythonLayout::versioned_name() const {
    return "python" + version.to_string() + (free_threaded ? "t" : "");
}

PythonLayout PythonLayout::read(const fs::path& interpreter) {
    const auto venv = read_venv_config(interpreter);
    std::optional<Version> version;
    if (venv) {
        version = version_in_name("python" + venv->get("version", venv->get("version_info")));
    }

    PythonLayout layout;
    layout.interpreter = interpreter;
    layout.base_interpreter = base_interpreter_of(interpreter, venv, version);
    const std::string name = layout.base_interpreter.filename();
    // A link such as `python3` may lead to a newer Python than the environment was made with.
    if (const auto named = version_in_name(name)) {
        version = named;
    }
    const bool named_free_threaded = version && name.ends_with('t');
    const auto library =
        name.starts_with("python")
            ? find_standard_library(layout.base_interpreter, version, named_free_threaded)
            : std::nullopt;
    if (!library) {
        throw Error(Errc::usage,
                    fmt::format("`{}` is not a CPython 3 interpreter", interpreter.string()))
            .with_note(fmt::format("no `lib/python3.N/os.py` goes with `{}`",
                                   layout.base_interpreter.string()))
            .with_hint("pass an environment's folder or its `bin/python` to `--python`");
    }

    const std::string library_name = library->filename();
    layout.standard_library = *library;
    layout.version = *version_in_name(library_name);
    layout.free_threaded = library_name.ends_with('t');
    layout.base_prefix = library->parent_path().parent_path();
    layout.prefix = venv ? venv->prefix : layout.base_prefix;
    if (venv) {
        layout.kind = venv->values.contains("uv") ? EnvironmentKind::uv : EnvironmentKind::venv;
    } else if (is_folder(layout.prefix / "conda-meta")) {
        layout.kind = EnvironmentKind::conda;
    }
    find_site_packages(layout, venv);
    return layout;
}

}  // namespace khub
