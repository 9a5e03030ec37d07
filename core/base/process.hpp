#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/files.hpp"

namespace khub {

/// An environment variable, which may be set and empty.
std::optional<std::string> get_variable(const char* name);
/// Like `get_variable`, but an empty variable counts as unset.
std::optional<std::string> get_nonempty_variable(const char* name);

/// `$HOME`, else the account's home.
fs::path home_folder();
/// This program's real path, with symlinks resolved.
fs::path executable_path();
/// Searches `PATH`, unless `name` has a slash. Symlinks are not resolved.
std::optional<fs::path> find_program(const std::string& name);

struct ProcessOptions {
    enum class Output {
        capture,
        /// Both streams go to our stderr, which keeps our stdout for results.
        to_stderr,
    };

    /// The program, which is looked up in `PATH`, and its arguments. Nothing is shell-expanded.
    Strings arguments;
    /// Environment variables that the child gets on top of ours.
    std::vector<std::pair<std::string, std::string>> variables;
    fs::path folder;
    /// The child is killed when this runs out.
    std::optional<std::chrono::milliseconds> time_limit;
    Output output = Output::capture;
    /// Called once the child has started, for all of its stdin; the time limit begins afterwards.
    /// The child must read its input before it writes much.
    std::function<std::string()> input;
};

struct ProcessResult {
    /// The exit status, or -1 if the child was killed by a signal or timed out.
    int status = -1;
    int signal = 0;
    bool timed_out = false;
    std::string out;
    std::string err;

    [[nodiscard]] bool succeeded() const { return status == 0; }
    /// "exited with status 1", "was killed by Segmentation fault", "timed out".
    [[nodiscard]] std::string ending() const;
};

/// Runs a program and waits. Its stdin is empty unless there is `input`. Throws only if it cannot
/// be started.
ProcessResult run_process(const ProcessOptions& options);

/// Replaces this process. Uses `arguments` and `variables`.
[[noreturn]] void exec_process(const ProcessOptions& options);

/// A library opened with `dlopen`. It stays loaded, since unloading drivers and C++ code is unsafe.
class SharedLibrary {
public:
    /// Opens with `RTLD_NOW | RTLD_LOCAL`. Throws `Errc::failure` with the loader's message.
    explicit SharedLibrary(std::string name);

    /// nullptr when absent. Use as `find<decltype(curl_easy_init)>("curl_easy_init")`.
    template <typename Function>
    [[nodiscard]] Function* find(const char* symbol) const {
        return reinterpret_cast<Function*>(address(symbol, false));
    }

    /// Throws when absent.
    template <typename Function>
    [[nodiscard]] Function* require(const char* symbol) const {
        return reinterpret_cast<Function*>(address(symbol, true));
    }

private:
    void* address(const char* symbol, bool required) const;

    std::string name_;
    void* handle_;
};

}  // namespace khub
