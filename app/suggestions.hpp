#pragma once

#include <string>

#include "help.hpp"

// What was probably meant by a word that `path`'s command does not take. Each answer is a hint, or
// empty if there is no good guess.

namespace khub {

std::string suggest_command(const CommandPath& path, const std::string& word);
std::string suggest_option(const CommandPath& path, const std::string& word);
/// For a positional argument that is left over.
std::string suggest_for_argument(const CommandPath& path, const std::string& word);

}  // namespace khub
