#pragma once

#include <string>

#include "command.hpp"

namespace khub {

/// What a command line asks for: a command to run, or else a text to print.
struct ParsedArguments {
    const Command* command = nullptr;
    std::string text;
};

/// Fills the destinations of the root's and the chosen command's parameters. Throws `Errc::usage`.
ParsedArguments parse_arguments(const Command& root, Strings arguments);

}  // namespace khub
