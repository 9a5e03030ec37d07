#pragma once

#include <optional>
#include <string>

#include "environment/link.hpp"

namespace khub {

struct ImportFailure {
    /// The exception with its message, or how the process ended.
    std::string error;
    /// All that the process wrote to stderr.
    std::string output;
};

/// Imports a linked kernel in a fresh Python, which runs the kernel's code.
std::optional<ImportFailure> try_import(const PythonEnvironment& python, const Link& link);

}  // namespace khub
