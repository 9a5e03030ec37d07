#pragma once

#include <vector>

#include "console.hpp"
#include "install/installer.hpp"

namespace khub {

/// `kernel`, `version`, `commit`, `variant` and `path`.
Value build_json(const LinkedBuild& build);
/// `acme/gelu@2`, as a spec.
std::string release_name(const LinkedBuild& build);

/// The `kernels` member of what `install` and `sync` print.
Value installed_json(const std::vector<InstalledKernel>& kernels);
/// A line for each kernel.
void print_installed(Console& console, const std::vector<InstalledKernel>& kernels);

}  // namespace khub
