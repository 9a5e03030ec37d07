#pragma once

#include <string_view>

#include "base/error.hpp"

namespace khub {

/// Gives an error that has no hint of its own the one that holds for its whole kind. `command` is
/// the full name of the command that failed.
Error with_next_step(const Error& error, std::string_view command);

}  // namespace khub
