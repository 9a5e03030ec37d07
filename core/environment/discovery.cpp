#include "environment/discovery.hpp"

#include <fmt/format.h>

#include <array>
#include <cstdlib>

#include "base/error.hpp"
#include "base/process.hpp"
#include "base/version.hpp"
#include "environment/uv_project.hpp"

namespace khub {
namespace {

constexpr std::size_t max_shim_bytes = 4096;

std::optional<fs::path> root_named_in(const fs::path& shim) {
    constexpr std::string_view assignment = "export PYENV_ROOT=\"";
    std::string text(max_shim_bytes, '\0');
    text.resize(File::open_for_reading(shim).read(text.data(), text.size()));
    for (const std::string& line : split_lines(text)) {
        if (line.starts_with(assignment) && line.ends_with('"') && contains(text, "pyenv\" exec")) {
            return line.substr(assignment.size(), line.size() - assignment.size() - 1);
        }
    }
    return std::nullopt;
}

std::optional<fs::path> nearest_version_file(fs::path folder) {
    while (!is_file(folder / ".python-version")) {
        if (!folder.has_relative_path()) {
            return std::nullopt;
        }
        folder = folder.parent_path();
    }
    return folder / ".python-version";
}

/// The Python versions that pyenv has selected, in the order in which it searches them.
Strings selected_versions(const fs::path& root) {
    if (const auto named = get_nonempty_variable("PYENV_VERSION")) {
        return split(*named, ':');
    }
    const auto start = get_nonempty_variable("PYENV_DIR");
    auto file = start ? nearest_version_file(fs::absolute(*start)) : std::nullopt;
    if (!file) {
        file = nearest_version_file(fs::current_path()).value_or(root / "version");
    }
    Strings versions;
    for (const std::string& line : split_lines(read_file_if_exists(*file).value_or(""))) {
        const std::string_view words = trim(line);
        if (!words.empty() && !words.starts_with('#')) {
            versions.emplace_back(words.substr(0, words.find_first_of(" \t")));
        }
    }
    return versions;
}

/// The folder of a pyenv version. `3.12` stands for the newest `3.12.N`.
std::optional<fs::path> installation_of(const fs::path& root, const std::string& version) {
    const fs::path versions = root / "versions";
    if (!is_safe_relative_path(version)) {
        return std::nullopt;
    }
    if (is_folder(versions / version)) {
        return versions / version;
    }
    std::optional<Version> newest;
    std::optional<fs::path> folder;
    for (const std::string& name : list_folder(versions)) {
        if (const auto release = Version::try_parse(name);
            name.starts_with(version + ".") && release > newest) {
            newest = release;
            folder = versions / name;
        }
    }
    return folder;
}

std::optional<fs::path> next_in_path(const fs::path& root, const fs::path& shim) {
    for (const std::string& entry : split(get_variable("PATH").value_or(""), ':')) {
        fs::path program = fs::path(entry.empty() ? "." : entry) / shim.filename();
        std::error_code absent;
        if (!fs::equivalent(program, shim, absent) &&
            !fs::equivalent(program.parent_path(), root / "shims", absent) &&
            find_program(program.native())) {
            return program;
        }
    }
    return std::nullopt;
}

/// The interpreter that a pyenv shim would start, found by pyenv's rules without running anything.
/// Returns nothing for any other script, or if pyenv would report an error.
std::optional<fs::path> behind_pyenv_shim(const fs::path& shim) {
    const auto root = root_named_in(shim);
    if (!root) {
        return std::nullopt;
    }
    for (const std::string& version : selected_versions(*root)) {
        if (version == "system") {
            break;
        }
        const auto folder = installation_of(*root, version);
        if (!folder) {
            return std::nullopt;
        }
        if (fs::path program = *folder / "bin" / shim.filename(); is_file(program)) {
            return program;
        }
    }
    return next_in_path(*root, shim);
}

constexpr std::chrono::seconds wrapper_time_limit{60};

fs::path made_absolute(const fs::path& path) {
    // `lexically_normal` would be wrong here: `..` after a symlink goes to the parent of the
    // symlink's target.
    fs::path result;
    for (const fs::path& part : fs::absolute(path)) {
        if (part == "..") {
            result = fs::weakly_canonical(result / part);
        } else if (part != "." && !part.empty()) {
            result /= part;
        }
    }
    return result;
}

std::optional<fs::path> interpreter_in(const fs::path& prefix) {
    for (const char* name : {"bin/python", "bin/python3"}) {
        if (is_file(prefix / name)) {
            return made_absolute(prefix / name);
        }
    }
    return std::nullopt;
}

fs::path required_interpreter_in(const fs::path& prefix) {
    if (const auto interpreter = interpreter_in(prefix)) {
        return *interpreter;
    }
    if (is_file(prefix / "pyvenv.cfg")) {
        throw Error(Errc::usage,
                    fmt::format("the environment `{}` has lost its interpreter", prefix.string()))
            .with_hint("make it again, or choose another with `--python`");
    }
    throw Error(Errc::usage, fmt::format("`{}` is not a Python environment", prefix.string()))
        .with_note(is_folder(prefix) ? "it has no `bin/python`" : "it does not exist")
        .with_hint("make one with " + shell_join({"python3", "-m", "venv", prefix.string()}));
}

bool is_script(const fs::path& program) {
    std::array<char, 2> magic{};
    File::open_for_reading(program).read(magic.data(), magic.size());
    return std::string_view(magic.data(), magic.size()) == "#!";
}

/// mise's shims are symlinks to mise itself.
bool is_compiled_shim(const fs::path& program) {
    return program.parent_path().filename() == "shims" &&
           !fs::canonical(program).filename().native().starts_with("python");
}

/// The real interpreter behind a wrapper script or shim. Any wrapper other than pyenv's has to be
/// run to find out.
fs::path behind_wrapper(fs::path program) {
    if (const auto chosen = is_script(program) ? behind_pyenv_shim(program) : std::nullopt) {
        program = made_absolute(*chosen);
    }
    if (!is_script(program) && !is_compiled_shim(program)) {
        return program;
    }
    ProcessOptions options;
    options.arguments = {program.string(), "-c", "import sys; print(sys.executable)"};
    options.time_limit = wrapper_time_limit;
    const ProcessResult result = run_process(options);
    fs::path real = trim(result.out);
    if (!result.succeeded() || !real.is_absolute() || !is_file(real)) {
        throw Error(Errc::usage, fmt::format("the script `{}` does not start a Python interpreter",
                                             program.string()))
            .with_note(result.err.empty() ? "it " + result.ending() : std::string(trim(result.err)))
            .with_hint("pass an environment's folder or its `bin/python` to `--python`");
    }
    return real;
}

std::optional<fs::path> nearest_venv(const fs::path& start) {
    for (fs::path folder = made_absolute(start.empty() ? "." : start);;
         folder = folder.parent_path()) {
        if (is_file(folder / ".venv" / "pyvenv.cfg") || is_folder(folder / ".venv/conda-meta")) {
            return required_interpreter_in(folder / ".venv");
        }
        if (!folder.has_relative_path()) {
            return std::nullopt;
        }
    }
}

}  // namespace

fs::path interpreter_at(const fs::path& path) {
    if (is_folder(path)) {
        return required_interpreter_in(path);
    }
    if (is_file(path)) {
        return behind_wrapper(made_absolute(path));
    }
    if (!path.has_parent_path()) {
        const std::string name = path.string();
        if (const auto found = find_program(Version::parse_prefix(name) ? "python" + name : name)) {
            return behind_wrapper(made_absolute(*found));
        }
    }
    throw Error(Errc::usage,
                fmt::format("there is no Python interpreter or environment `{}`", path.string()))
        .with_hint("pass an environment's folder or its `bin/python` to `--python`");
}

std::optional<fs::path> active_interpreter(const fs::path& folder) {
    if (const auto active = get_nonempty_variable("VIRTUAL_ENV")) {
        try {
            return required_interpreter_in(*active);
        } catch (const Error& error) {
            throw error.with_context("VIRTUAL_ENV");
        }
    }
    const auto project = UvProject::find(made_absolute(folder.empty() ? "." : folder));
    if (project && get_nonempty_variable("UV_PROJECT_ENVIRONMENT")) {
        try {
            return required_interpreter_in(project->environment());
        } catch (const Error& error) {
            throw error.with_context("UV_PROJECT_ENVIRONMENT").with_hint("make it with `uv sync`");
        }
    }
    // A conda environment need not have Python.
    const auto conda_prefix = get_nonempty_variable("CONDA_PREFIX");
    auto conda = conda_prefix ? interpreter_in(*conda_prefix) : std::nullopt;
    // Every shell starts in conda's base environment, so a `.venv` takes precedence over base.
    if (conda && get_variable("CONDA_DEFAULT_ENV") != "base") {
        return conda;
    }
    // The members of a uv workspace share the workspace's environment, even if a member has a
    // `.venv` left over.
    const bool is_member = project && project->root != project->folder &&
                           is_file(project->environment() / "pyvenv.cfg");
    if (auto venv = nearest_venv(is_member ? project->root : folder)) {
        return venv;
    }
    return conda;
}

std::optional<fs::path> default_interpreter(const fs::path& folder) {
    if (auto active = active_interpreter(folder)) {
        return active;
    }
    for (const char* name : {"python3", "python"}) {
        if (const auto found = find_program(name)) {
            return behind_wrapper(made_absolute(*found));
        }
    }
    return std::nullopt;
}

void drop_uvx_environment() {
    // uv sets `UV` for the programs that it starts.
    const std::string path = get_variable("UV") ? get_variable("PATH").value_or("") : "";
    const std::size_t colon = path.find(':');
    if (colon == std::string::npos) {
        return;
    }
    const fs::path first = fs::path(path.substr(0, colon)).parent_path();
    std::error_code absent;
    // `uv run` also sets `VIRTUAL_ENV`. In that case the environment is the user's own, and stays.
    if (is_file(first / "pyvenv.cfg") && is_file(first / "bin/khub") &&
        !fs::equivalent(first, get_variable("VIRTUAL_ENV").value_or(""), absent)) {
        setenv("PATH", path.substr(colon + 1).c_str(), 1);
    }
}

}  // namespace khub
