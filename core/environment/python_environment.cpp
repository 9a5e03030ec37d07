#include "environment/python_environment.hpp"

#include <algorithm>
#include <mutex>

#include "base/process.hpp"
#include "environment/discovery.hpp"
#include "environment/import_path.hpp"

namespace khub {
namespace {

/// Where an interpreter's files are, worked out as CPython's start-up and `site` module do.
struct PythonLayout {
    Root root;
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

    /// `interpreter` is absolute, with its symlinks unresolved, since they lead out of a virtual
    /// environment. Throws `Errc::usage` if it is not CPython 3.
    static PythonLayout read(const Root& root, const fs::path& interpreter);

    /// `python3.12`, `python3.13t`.
    [[nodiscard]] std::string versioned_name() const;
};

constexpr std::size_t max_venv_config_bytes = std::size_t{1} << 20;

struct VenvConfig {
    fs::path prefix;
    std::map<std::string, std::string> values;

    [[nodiscard]] std::string get(const std::string& key, std::string_view absent = {}) const {
        const auto found = values.find(key);
        return found == values.end() ? std::string(absent) : found->second;
    }
};

std::optional<VenvConfig> read_venv_config(const Root& root, const fs::path& interpreter) {
    const fs::path prefix = interpreter.parent_path().parent_path();
    for (const fs::path& folder : {prefix, interpreter.parent_path()}) {
        const auto text = root.read(folder / "pyvenv.cfg", max_venv_config_bytes);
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

/// 3.13 for `python3.13` and `python3.13t`.
std::optional<Version> version_in_name(std::string_view name) {
    if (!name.starts_with("python3.")) {
        return std::nullopt;
    }
    const auto version = Version::parse_prefix(name.substr(std::string_view("python").size()));
    return version ? std::optional(version->major_minor()) : std::nullopt;
}

/// The names that the standard library's folder may have under `lib`, the likeliest first.
Strings library_names(const Root& root, const fs::path& lib, const std::optional<Version>& version,
                      bool free_threaded) {
    if (version) {
        const std::string name = "python" + version->to_string();
        return free_threaded ? Strings{name + "t"} : Strings{name, name + "t"};
    }
    Strings names;
    for (const std::string& name : root.list(lib)) {
        // conda has a symlink `python3.1` to the real folder.
        std::error_code ignored;
        if (version_in_name(name) && !fs::is_symlink(root.follow(lib) / name, ignored)) {
            names.push_back(name);
        }
    }
    return names;
}

std::optional<fs::path> find_standard_library(const Root& root, const fs::path& executable,
                                              const std::optional<Version>& version,
                                              bool free_threaded) {
    for (fs::path prefix = executable.parent_path();
         prefix.has_relative_path() && root.spell(prefix.native()) != "/";) {
        prefix = prefix.parent_path();
        for (const fs::path& lib : {prefix / "lib", prefix / "lib64"}) {
            for (const std::string& name : library_names(root, lib, version, free_threaded)) {
                // A slim image may have only the bytecode of its standard library.
                if (root.has_file(lib / name / "os.py") ||
                    (root.is_foreign() && version && root.has_folder(lib / name))) {
                    return lib / name;
                }
            }
        }
        // Without a known version, searching further up could find another Python's library.
        if (!version) {
            break;
        }
    }
    return std::nullopt;
}

/// The real executable behind `interpreter`. A virtual environment made with `--copies` has no
/// symlink to follow, so its `pyvenv.cfg` is used.
fs::path base_interpreter_of(const Root& root, const fs::path& interpreter,
                             const std::optional<VenvConfig>& venv,
                             const std::optional<Version>& version) {
    fs::path real = root.resolve(interpreter);
    if (!venv || real.parent_path() != root.resolve(interpreter.parent_path())) {
        return real;
    }
    const fs::path home = venv->get("home");
    for (const fs::path& candidate :
         {fs::path(venv->get("executable")), fs::path(venv->get("base-executable")),
          home / ("python" + (version ? version->to_string() : "3")), home / "python3"}) {
        if (candidate.is_absolute() && root.has_file(root.place_of(candidate))) {
            return root.resolve(root.place_of(candidate));
        }
    }
    return real;
}

/// The site folders of the base Python, starting with the folder that pip installs into.
std::vector<fs::path> base_site_packages(const PythonLayout& layout) {
    const fs::path& prefix = layout.base_prefix;
    const std::string name = layout.versioned_name();
    const fs::path debian = prefix / "lib/python3/dist-packages";
    if (layout.root.has_folder(debian)) {
        return {prefix / "local/lib" / name / "dist-packages", debian,
                layout.standard_library / "dist-packages"};
    }
    std::vector<fs::path> folders;
    // Fedora and its relatives keep what pip installs apart from their own packages.
    if (prefix == layout.root.place_of("/usr") &&
        layout.standard_library.parent_path().filename() == "lib64") {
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
    if (const Root& root = layout.root; !root.variable("PYTHONNOUSERSITE")) {
        const fs::path home =
            root.is_foreign() ? fs::path(root.variable("HOME").value_or("/root")) : home_folder();
        const fs::path user = root.variable("PYTHONUSERBASE").value_or(home / ".local");
        layout.site_packages.push_back(root.place_of(user) / "lib" / below_lib);
    }
    const auto base = base_site_packages(layout);
    layout.site_packages.insert(layout.site_packages.end(), base.begin(), base.end());
    if (!venv) {
        layout.install_folder = base.front();
    }
}

std::string PythonLayout::versioned_name() const {
    return "python" + version.to_string() + (free_threaded ? "t" : "");
}

PythonLayout PythonLayout::read(const Root& root, const fs::path& interpreter) {
    const auto venv = read_venv_config(root, interpreter);
    std::optional<Version> version;
    if (venv) {
        version = version_in_name("python" + venv->get("version", venv->get("version_info")));
    }

    PythonLayout layout;
    layout.root = root;
    layout.interpreter = interpreter;
    layout.base_interpreter = base_interpreter_of(root, interpreter, venv, version);
    const std::string name = layout.base_interpreter.filename();
    // A symlink such as `python3` may now lead to a newer Python than `pyvenv.cfg` states.
    if (const auto named = version_in_name(name)) {
        version = named;
    }
    const bool named_free_threaded = version && name.ends_with('t');
    const auto library =
        name.starts_with("python")
            ? find_standard_library(root, layout.base_interpreter, version, named_free_threaded)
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
    } else if (root.has_folder(layout.prefix / "conda-meta")) {
        layout.kind = EnvironmentKind::conda;
    }
    find_site_packages(layout, venv);
    return layout;
}

/// A value that is computed on first use. If computing it throws, the next use tries again.
template <typename T>
class Lazy {
public:
    template <typename Make>
    const T& get(Make make) {
        const std::scoped_lock lock(mutex_);
        if (!value_) {
            value_.emplace(make());
        }
        return *value_;
    }

private:
    std::mutex mutex_;
    std::optional<T> value_;
};

std::optional<InstalledFramework> find_framework(const PythonEnvironment& environment,
                                                 std::string_view module,
                                                 std::string_view distribution_name) {
    const auto folder = environment.find_module(module);
    if (!folder || !environment.root().has_folder(*folder)) {
        return std::nullopt;
    }
    if (auto framework = read_framework(*folder, "_version.py", environment.root())) {
        return framework;
    }
    const auto distribution = environment.find_distribution(distribution_name);
    if (!distribution) {
        return std::nullopt;
    }
    return describe_framework(*folder, distribution->version, distribution->folder);
}

}  // namespace

struct PythonEnvironment::State {
    PythonLayout layout;
    Lazy<ImportPath> lazy_import_path;
    Lazy<std::optional<InstalledTorch>> torch;
    Lazy<std::optional<bool>> cxx11_abi;
    Lazy<std::optional<InstalledFramework>> tvm_ffi;
    Lazy<std::optional<InstalledFramework>> mlx;

    const ImportPath& import_path() {
        return lazy_import_path.get([&] { return ImportPath(layout.root, layout.site_packages); });
    }
};

std::string_view to_string(EnvironmentKind kind) {
    switch (kind) {
        case EnvironmentKind::venv:
            return "venv";
        case EnvironmentKind::uv:
            return "uv";
        case EnvironmentKind::conda:
            return "conda";
        case EnvironmentKind::system:
            break;
    }
    return "system";
}

std::optional<PythonEnvironment> PythonEnvironment::find(
    const std::optional<std::string>& requested, const fs::path& folder) {
    if (requested) {
        return open(*requested);
    }
    const auto interpreter = default_interpreter(folder);
    return interpreter ? std::optional(open(*interpreter)) : std::nullopt;
}

PythonEnvironment PythonEnvironment::open(const fs::path& path) {
    return open_in({}, interpreter_at(path));
}

PythonEnvironment PythonEnvironment::open_in(const Root& root, const fs::path& interpreter) {
    auto state = std::make_shared<State>();
    state->layout = PythonLayout::read(root, interpreter);
    return PythonEnvironment(std::move(state));
}

PythonEnvironment PythonEnvironment::with_install_folder(const fs::path& folder) const {
    auto state = std::make_shared<State>();
    state->layout = state_->layout;
    std::ranges::replace(state->layout.site_packages, install_folder(), folder);
    state->layout.install_folder = folder;
    return PythonEnvironment(std::move(state));
}

const Root& PythonEnvironment::root() const {
    return state_->layout.root;
}

EnvironmentKind PythonEnvironment::kind() const {
    return state_->layout.kind;
}

const fs::path& PythonEnvironment::prefix() const {
    return state_->layout.prefix;
}

const fs::path& PythonEnvironment::interpreter() const {
    return state_->layout.interpreter;
}

const fs::path& PythonEnvironment::base_prefix() const {
    return state_->layout.base_prefix;
}

const fs::path& PythonEnvironment::base_interpreter() const {
    return state_->layout.base_interpreter;
}

const Version& PythonEnvironment::version() const {
    return state_->layout.version;
}

bool PythonEnvironment::free_threaded() const {
    return state_->layout.free_threaded;
}

fs::path PythonEnvironment::include_folder() const {
    return base_prefix() / "include" / state_->layout.versioned_name();
}

fs::path PythonEnvironment::standard_library() const {
    return state_->layout.standard_library;
}

const fs::path& PythonEnvironment::install_folder() const {
    return state_->layout.install_folder;
}

fs::path PythonEnvironment::link_folder() const {
    // Outside a virtual environment, the install folder's parent is Python's standard library, so
    // the link folder goes inside the install folder instead.
    return (prefix() != base_prefix() ? install_folder().parent_path() : install_folder()) /
           "khub-kernels";
}

const std::vector<fs::path>& PythonEnvironment::site_folders() const {
    return state_->import_path().folders();
}

std::optional<fs::path> PythonEnvironment::find_module(std::string_view name) const {
    return state_->import_path().find_module(name);
}

bool PythonEnvironment::is_standard_module(std::string_view name) const {
    return is_listed_standard_module(name) || find_module_in(standard_library(), name, root()) ||
           find_module_in(standard_library() / "lib-dynload", name, root());
}

std::optional<InstalledDistribution> PythonEnvironment::find_distribution(
    std::string_view name) const {
    return state_->import_path().find_distribution(name);
}

std::vector<InstalledDistribution> PythonEnvironment::distributions() const {
    return state_->import_path().distributions();
}

const std::optional<InstalledTorch>& PythonEnvironment::torch() const {
    return state_->torch.get([&]() -> std::optional<InstalledTorch> {
        const auto folder = find_module("torch");
        // An uninstaller may leave some of Torch's folders behind.
        if (!folder || !root().has_file(*folder / "__init__.py")) {
            return std::nullopt;
        }
        InstalledTorch found = read_torch(*folder, root());
        for (const auto& [module, backend] : torch_extensions) {
            if (find_module(module)) {
                found.backend = backend;
                found.toolkit.reset();
            }
        }
        return found;
    });
}

std::optional<bool> PythonEnvironment::torch_cxx11_abi() const {
    return state_->cxx11_abi.get(
        [&] { return torch() ? read_torch_cxx11_abi(torch()->folder, root()) : std::nullopt; });
}

const std::optional<InstalledFramework>& PythonEnvironment::tvm_ffi() const {
    return state_->tvm_ffi.get([&] { return find_framework(*this, "tvm_ffi", "apache-tvm-ffi"); });
}

const std::optional<InstalledFramework>& PythonEnvironment::mlx() const {
    return state_->mlx.get([&] { return find_framework(*this, "mlx", "mlx"); });
}

Strings PythonEnvironment::install_command(const Strings& packages) const {
    for (const std::string& package : packages) {
        if (!is_package_requirement(package)) {
            throw Error(Errc::invalid_input,
                        fmt::format("`{}` is not the name of a Python package", package));
        }
    }
    const std::string python = interpreter().string();
    const bool has_pip = find_module("pip").has_value();
    Strings command = {python, "-m", "pip", "install"};
    if ((kind() == EnvironmentKind::uv || !has_pip) && find_program("uv")) {
        command = {"uv", "pip", "install", "--python", python};
    } else if (!has_pip && find_program("pip")) {
        command = {"pip", "--python", python, "install"};
    }
    command.insert(command.end(), packages.begin(), packages.end());
    return command;
}

}  // namespace khub
