#pragma once

#include <string>
#include <vector>

#include "base/files.hpp"

namespace khub {

/// One run of a compiler or linker. Paths are relative to the kernel's folder.
struct BuildStep {
    std::string description;
    Strings arguments;
    Strings inputs;
    std::string output;
    /// Where the compiler lists the headers that it read; empty for the linker.
    std::string depfile;
    /// See `Language::bare_dollars`.
    bool bare_dollars = false;
};

/// A `build.ninja` that keeps its logs in `work_folder`. Throws `Errc::invalid_input` for text
/// that Ninja has no way to spell.
std::string ninja_text(const std::vector<BuildStep>& steps, const std::string& work_folder);

/// The compilers' steps as a `compile_commands.json`.
std::string compile_commands_text(const std::vector<BuildStep>& steps, const fs::path& folder);

}  // namespace khub
