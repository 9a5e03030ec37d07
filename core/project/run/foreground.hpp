#pragma once

#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"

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

}  // namespace khub
