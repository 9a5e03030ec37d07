#include "environment/discovery.hpp"

#include <fmt/format.h>

#include <array>

#include "base/error.hpp"
#include "base/process.hpp"
#include "base/version.hpp"
#include "environment/pyenv.hpp"

namespace khub {
namespace {

constexpr std::chrono::seconds wrapper_time_limit{60};

fs::path made_absolute(const fs::path& path) {
    // Only `.` may be dropped: `..` after a symlink does not cancel it.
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

/// Only a wrapper knows which interpreter it starts, so one that is not pyenv's has to be asked.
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
    // A conda environment need not have Python.
    const auto conda_prefix = get_nonempty_variable("CONDA_PREFIX");
    auto conda = conda_prefix ? interpreter_in(*conda_prefix) : std::nullopt;
    // Every shell starts in conda's base environment, so being in it says little.
    if (conda && get_variable("CONDA_DEFAULT_ENV") != "base") {
        return conda;
    }
    if (auto venv = nearest_venv(folder)) {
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

}  // namespace khub
