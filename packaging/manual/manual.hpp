#pragma once

#include <string>
#include <vector>

#include "layout.hpp"

namespace khub {

/// The path to every command, parents first, starting with the root.
std::vector<CommandPath> all_commands(const Command& root);

std::string man_page(const Command& root);
std::string bash_completion(const Command& root);
std::string zsh_completion(const Command& root);
std::string fish_completion(const Command& root);

}  // namespace khub
