#pragma once

#include <vector>

#include "command.hpp"
#include "console.hpp"
#include "install/installer.hpp"

namespace khub {

/// Declares the options that every command that installs has.
inline Command& add_install_options(Command& command, InstallOptions& options) {
    return command
        .option("--link-mode", "MODE", &options.link_mode,
                "Whether the environment refers to the cache or holds a copy")
        .choices({"cache", "copy"})
        .flag("--no-link", options.no_link, "Fill the cache, and leave the environment alone")
        .flag("--system", options.system, "Link into a Python that is not a virtual environment")
        .flag("--no-link-check", options.no_link_check,
              "Install a build even if its libraries or symbols seem to be missing")
        .flag("--with-deps", options.with_deps, "Run pip or uv for missing Python packages");
}

/// `kernel`, `version`, `commit`, `variant` and `path`.
Value build_json(const LinkedBuild& build);

/// The `kernels` member of what `install` and `sync` print.
Value installed_json(const std::vector<InstalledKernel>& kernels);
/// A line for each kernel.
void print_installed(Console& console, const std::vector<InstalledKernel>& kernels);

}  // namespace khub
