#include "environment/python_environment.hpp"

#include <fmt/format.h>

#include <mutex>

#include "base/error.hpp"
#include "base/process.hpp"
#include "environment/discovery.hpp"
#include "environment/import_path.hpp"
#include "environment/layout.hpp"
#include "environment/python_names.hpp"
#include "format/version_file.hpp"

namespace khub {
namespace {

/// A value that is worked out by its first reader. A failure is not kept.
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
    if (!folder || !is_folder(*folder)) {
        return std::nullopt;
    }
    if (auto framework = read_framework(*folder, "_version.py")) {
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
        return lazy_import_path.get([&] { return ImportPath(layout.site_packages); });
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
    auto state = std::make_shared<State>();
    state->layout = PythonLayout::read(interpreter_at(path));
    return PythonEnvironment(std::move(state));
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

const std::vector<fs::path>& PythonEnvironment::site_folders() const {
    return state_->import_path().folders();
}

std::optional<fs::path> PythonEnvironment::find_module(std::string_view name) const {
    return state_->import_path().find_module(name);
}

bool PythonEnvironment::is_standard_module(std::string_view name) const {
    return is_listed_standard_module(name) || find_module_in(standard_library(), name) ||
           find_module_in(standard_library() / "lib-dynload", name);
}

std::optional<InstalledDistribution> PythonEnvironment::find_distribution(
    std::string_view name) const {
    return state_->import_path().find_distribution(name);
}

const std::optional<InstalledTorch>& PythonEnvironment::torch() const {
    return state_->torch.get([&]() -> std::optional<InstalledTorch> {
        const auto folder = find_module("torch");
        // An uninstaller may leave some of Torch's folders behind.
        if (!folder || !is_file(*folder / "__init__.py")) {
            return std::nullopt;
        }
        InstalledTorch found = read_torch(*folder);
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
        [&] { return torch() ? read_torch_cxx11_abi(torch()->folder) : std::nullopt; });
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
