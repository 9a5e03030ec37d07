#pragma once

#include "base/reporter.hpp"
#include "base/text.hpp"

namespace khub {

// The command has this process's terminal and streams. If it cannot start, both say why, and
// return a shell's status for that: 127 if it was not found, else 126.

/// Replaces this process.
int become_command(const Strings& command, Reporter& reporter);

/// Waits, and passes on the signals that schedulers send. A signal's status is 128 plus its number.
int wait_for_command(const Strings& command, Reporter& reporter);

}  // namespace khub
