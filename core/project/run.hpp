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

    /// As a shell gives it: 127 if the command was not found, else 126.
    [[nodiscard]] int status() const { return status_; }

private:
    int status_;
};

// The command has this process's terminal and streams. Both throw `StartFailure`.

/// Replaces this process.
[[noreturn]] void become_command(const Strings& command);

/// Waits, and passes on the signals that schedulers send. A signal's status is 128 plus its number.
int wait_for_command(const Strings& command);

/// The value of a variable such as `PATH`, with `folder` first.
std::string search_path_with(const char* variable, const fs::path& folder);
/// Where the Python package `khub` is installed beside this program.
fs::path python_files_folder();

struct RunOptions {
    /// The program and its arguments.
    Strings command;
    SyncOptions sync;
    /// Lets no kernel load that is not locked.
    bool strict = false;
    /// Afterwards, adds the unlocked kernels that the command asked for to the project.
    bool record = false;
};

/// Syncs the project, and runs the command with Python's `kernels` package answering from the
/// lock. Returns only with `record`: the status, as a shell would give it. Throws `StartFailure`.
int run_in_project(Services& services, const RunOptions& options);

/// Removes the plan files that are over a day old and that no running command has.
void sweep_run_plans();

}  // namespace khub
