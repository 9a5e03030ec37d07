#pragma once

#include "project/sync.hpp"

namespace khub {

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
