#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.hpp"
#include "base/version.hpp"
#include "environment/frameworks.hpp"

namespace khub {

enum class EnvironmentKind { venv, uv, conda, system };

std::string_view to_string(EnvironmentKind kind);

/// A `NAME-VERSION.dist-info` or `.egg-info`.
struct InstalledDistribution {
    /// As `normalized_distribution_name` spells it.
    std::string name;
    std::string version;
    fs::path folder;
};

/// A Python environment, read from its files; this class never starts Python.
///
/// Each fact is read on first use and then cached. Copies share the cache, and any thread may call
/// this class. After installing packages, use `reread` to see them.
class PythonEnvironment {
public:
    /// `requested` is `--python`: an interpreter's path or name, or an environment's folder.
    /// Without it, tries `VIRTUAL_ENV`, `UV_PROJECT_ENVIRONMENT`, `CONDA_PREFIX`, `.venv` in
    /// `folder` or above, then `PATH`. Returns nothing if there is no Python at all, and throws
    /// `Errc::usage` if the named one is not a Python.
    static std::optional<PythonEnvironment> find(const std::optional<std::string>& requested,
                                                 const fs::path& folder);
    /// The environment of an interpreter, or the one in a folder. Throws `Errc::usage`.
    static PythonEnvironment open(const fs::path& path);
    /// The environment of an image's interpreter. All its paths are places in `root`.
    static PythonEnvironment open_in(const Root& root, const fs::path& interpreter);
    /// The same environment, with its install folder replaced by `folder`.
    [[nodiscard]] PythonEnvironment with_install_folder(const fs::path& folder) const;
    [[nodiscard]] PythonEnvironment reread() const { return open(interpreter()); }

    /// The files and variables that its interpreter sees.
    [[nodiscard]] const Root& root() const;
    [[nodiscard]] EnvironmentKind kind() const;
    /// Whether kernels may be linked into this environment without `--system`.
    [[nodiscard]] bool is_isolated() const { return kind() != EnvironmentKind::system; }
    /// `sys.prefix`.
    [[nodiscard]] const fs::path& prefix() const;
    [[nodiscard]] const fs::path& interpreter() const;
    /// `sys.base_prefix`: where the standard library is, and conda's `lib/libstdc++.so.6`.
    [[nodiscard]] const fs::path& base_prefix() const;
    /// The real executable, with symlinks resolved.
    [[nodiscard]] const fs::path& base_interpreter() const;
    /// Major and minor.
    [[nodiscard]] const Version& version() const;
    [[nodiscard]] bool free_threaded() const;
    /// Where `Python.h` belongs. Debian has it only with `python3-dev`.
    [[nodiscard]] fs::path include_folder() const;
    [[nodiscard]] fs::path standard_library() const;

    /// Where pip installs. It may not exist yet.
    [[nodiscard]] const fs::path& install_folder() const;
    /// Where links are made. khub uses its own folder because `uv sync` removes packages that its
    /// project does not list from the install folder. The folder may not exist yet.
    [[nodiscard]] fs::path link_folder() const;
    /// Where imports look beyond the standard library, in order: `PYTHONPATH`, then each site
    /// folder followed by the folders that its `.pth` files name.
    [[nodiscard]] const std::vector<fs::path>& site_folders() const;

    /// The file or folder that `import name` would use, outside the standard library. Dots are
    /// allowed.
    [[nodiscard]] std::optional<fs::path> find_module(std::string_view name) const;
    [[nodiscard]] bool is_standard_module(std::string_view name) const;
    /// `name` may be in any spelling that pip takes.
    [[nodiscard]] std::optional<InstalledDistribution> find_distribution(
        std::string_view name) const;
    /// Leaves out a distribution if an earlier site folder has one of the same name.
    [[nodiscard]] std::vector<InstalledDistribution> distributions() const;

    [[nodiscard]] const std::optional<InstalledTorch>& torch() const;
    /// Nothing without Torch or its `libc10.so`. This reads that library's symbols.
    [[nodiscard]] std::optional<bool> torch_cxx11_abi() const;
    [[nodiscard]] const std::optional<InstalledFramework>& tvm_ffi() const;
    [[nodiscard]] const std::optional<InstalledFramework>& mlx() const;

    /// The pip or uv command that installs these packages here. Throws `Errc::invalid_input` for
    /// anything that is not a package requirement, such as an option, a path or a URL.
    [[nodiscard]] Strings install_command(const Strings& packages) const;

private:
    struct State;

    explicit PythonEnvironment(std::shared_ptr<State> state) : state_(std::move(state)) {}

    std::shared_ptr<State> state_;
};

}  // namespace khub
