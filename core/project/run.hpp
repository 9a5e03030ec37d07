#pragma once

#include <string>
#include <utility>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
#include "project/sync.hpp"

namespace khub {

/// Why a command did not start.
class StartFailure : public Error {
public:
    StartFailure(Error error, int status) : Error(std::move(error)), status_(status) {}

    /// The shell's convention: 127 if the command was not found, else 126.
    [[nodiscard]] int status() const { return status_; }

private:
    int status_;
};

// Both functions give the command this process's terminal and streams, and throw `StartFailure` if
// it cannot start.

/// Replaces this process with the command.
[[noreturn]] void become_command(const Strings& command);

/// Runs the command and waits for it, forwarding the signals that job schedulers send. If a signal
/// ends the command, the status is 128 plus the signal's number.
int wait_for_command(const Strings& command);

/// The value of a variable such as `PATH`, with `folder` first.
std::string search_path_with(const char* variable, const fs::path& folder);
/// Where the Python package `khub` is installed beside this program.
fs::path python_files_folder();

struct RunOptions {
    /// The program and its arguments.
    Strings command;
    SyncOptions sync;
    /// Refuses to load kernels that are not locked.
    bool strict = false;
    /// Afterwards, adds the unlocked kernels that the command asked for to the project.
    bool record = false;
};

/// Syncs the project, then runs the command with Python's `kernels` package loading the locked
/// builds. Without `record` it never returns; with it, it returns the command's status as a shell
/// would. Throws `StartFailure`.
int run_in_project(Services& services, const RunOptions& options);

/// Removes the plan files that are over a day old and that no running command holds.
void sweep_run_plans();

}  // namespace khub
