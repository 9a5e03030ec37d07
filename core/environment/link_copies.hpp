#pragma once

#include "environment/link.hpp"

// The copies of builds that a link in copy mode holds below its `builds/` folder.

namespace khub {

/// An empty file named this prefix plus a module's name, in the site folder, marks a package that
/// may hold old copies of builds.
inline constexpr std::string_view old_copies_prefix = ".khub-old-copies-";
/// The `__init__.py` of a removed link whose copies are still in use.
inline constexpr std::string_view removed_stub =
    "# Made by khub. A running program uses the files of this uninstalled kernel.\n"
    "raise ModuleNotFoundError(f'No module named {__name__!r}', name=__name__)\n";

/// `location` is the link's package.
fs::path old_copies_marker(const fs::path& location);

/// What is wrong with the copy of the build `index` of `builds_of(link)`, or empty.
std::string copy_damage(const Link& link, std::size_t index, bool hash_all = false);

/// The folder to copy a build from. An intact copy in the kernel's own link comes first, because in
/// that case the cache's files were not verified. Other links' copies are used if the cache lacks
/// the build, as in a container image.
fs::path folder_to_copy(const PythonEnvironment& environment, const LinkedBuild& build);

/// Whether a running program uses one of the link's copies.
bool has_held_copy(const fs::path& location);
/// Finishes the replacement or removal of a link that had copies, once no program uses them.
void retire_copies(const fs::path& location);

}  // namespace khub
