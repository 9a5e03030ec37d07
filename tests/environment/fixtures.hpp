#pragma once

#include <doctest/doctest.h>
#include <fmt/format.h>

#include <cstdlib>
#include <map>

#include "base/atomic_file.hpp"
#include "base/process.hpp"
#include "environment/link.hpp"

namespace khub {

/// Sets or unsets an environment variable while it lives.
class ScopedVariable {
public:
    ScopedVariable(const char* name, const std::optional<std::string>& value)
        : name_(name), old_(get_variable(name)) {
        set(value);
    }
    ScopedVariable(const ScopedVariable&) = delete;
    ScopedVariable& operator=(const ScopedVariable&) = delete;
    ~ScopedVariable() { set(old_); }

private:
    void set(const std::optional<std::string>& value) {
        value ? setenv(name_, value->c_str(), 1) : unsetenv(name_);
    }

    const char* name_;
    std::optional<std::string> old_;
};

/// A scratch folder, with nothing of the user's Python set-up in the environment.
struct Scratch {
    TempDir dir;
    fs::path root = fs::canonical(dir.path());
    ScopedVariable home{"HOME", (root / "home").string()};
    ScopedVariable virtual_env{"VIRTUAL_ENV", std::nullopt};
    ScopedVariable conda_prefix{"CONDA_PREFIX", std::nullopt};
    ScopedVariable conda_name{"CONDA_DEFAULT_ENV", std::nullopt};
    ScopedVariable python_path{"PYTHONPATH", std::nullopt};
    ScopedVariable user_base{"PYTHONUSERBASE", std::nullopt};
    ScopedVariable no_user_site{"PYTHONNOUSERSITE", std::nullopt};
    ScopedVariable no_bytecode{"PYTHONDONTWRITEBYTECODE", std::nullopt};
};

/// The system's own, unless `./dev` names another because that one is too old.
inline const fs::path test_python = get_variable("KHUB_TEST_PYTHON").value_or("/usr/bin/python3");

using Files = std::map<std::string, std::string>;

/// A working virtual environment of that Python, and a place for builds.
struct LinkFixture : Scratch {
    fs::path venv = root / "venv";
    fs::path site;
    fs::path links;

    LinkFixture() {
        dir.write("venv/pyvenv.cfg",
                  fmt::format("home = {}\ninclude-system-site-packages = false\n",
                              test_python.parent_path().string()));
        make_folders(venv / "bin");
        fs::create_symlink(test_python, venv / "bin/python");
        site = environment().install_folder();
        links = environment().link_folder();
        make_folders(site);
    }

    [[nodiscard]] PythonEnvironment environment() const { return PythonEnvironment::open(venv); }

    void install_torch(const std::string& version, const std::string& cuda = "None") const {
        write_file(site / "torch/__init__.py", "");
        write_file(site / "torch/version.py",
                   fmt::format("__version__ = '{}'\ncuda = {}\n", version, cuda));
    }

    [[nodiscard]] LinkedBuild build(const std::string& repo, int version, const Files& files,
                                    const std::string& variant = "torch-cpu") const {
        const fs::path folder = root / "cache" / repo / std::to_string(version) / variant;
        for (const auto& [path, text] : files) {
            write_file(folder / path, text);
        }
        return {RepoId::parse(repo),  version, fmt::format("v{}", version),
                std::string(40, 'a'), variant, folder};
    }

    [[nodiscard]] Link link(const std::string& repo, int version = 1,
                            const Files& files = {{"__init__.py", "answer = 42\n"}},
                            const std::string& variant = "torch-cpu") const {
        Link result;
        result.build = build(repo, version, files, variant);
        result.owners = {std::string(plain_install)};
        return result;
    }

    void add(const Link& wanted) const { REQUIRE(make_link(environment(), wanted).refusal == ""); }

    [[nodiscard]] ProcessResult try_python(const std::string& code) const {
        ProcessOptions options;
        options.arguments = {(venv / "bin/python").string(), "-W", "error", "-c", code};
        options.folder = venv;
        return run_process(options);
    }

    [[nodiscard]] std::string python(const std::string& code) const {
        const ProcessResult result = try_python(code);
        REQUIRE_MESSAGE(result.succeeded(), result.err);
        return std::string(trim(result.out));
    }
};

}  // namespace khub
