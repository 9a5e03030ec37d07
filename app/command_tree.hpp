#pragma once

#include "command.hpp"
#include "console.hpp"
#include "settings/settings.hpp"

namespace khub {

/// Where the options that work after any command land.
struct CommonOptions {
    GlobalOptions global;
    ConsoleOptions console;
    std::optional<std::string> folder;
};

/// The root command: its parameters are the common options, and its children all commands.
Command command_tree(CommonOptions& options);

}  // namespace khub
