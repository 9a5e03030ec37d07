#pragma once

#include <string>
#include <vector>

#include "command.hpp"

namespace khub {

/// The root, then each command down to the one that is meant.
using CommandPath = std::vector<const Command*>;

/// `khub cache gc`.
std::string full_name(const CommandPath& path);

/// `khub why [OPTIONS] SPEC`.
std::string usage_of(const CommandPath& path);

/// What `--help` prints, 80 columns wide.
std::string help_text(const CommandPath& path);

}  // namespace khub
