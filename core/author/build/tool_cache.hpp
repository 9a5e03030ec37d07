#pragma once

#include <cstdint>
#include <vector>

#include "base/files.hpp"
#include "catalog/pinned_tool.hpp"

namespace khub {

class Services;

using PinnedTools = std::vector<const PinnedTool*>;

/// Where pinned tools are kept. The folder's name ends in the version of its layout.
fs::path tools_folder();
/// The folder exists only once the tool is complete.
fs::path folder_of(const PinnedTool& tool);
/// The file that lists what one of a tool's `stand_ins` exports, a name on each line.
fs::path symbols_file(const fs::path& tool_folder, const std::string& library);

/// The size of the packages that are not cached yet. Git commits, of unknown size, are not counted.
std::uint64_t download_size(const PinnedTools& tools);

/// Fetches the tools that the cache lacks. `cache gc` spares the tools while the returned files are
/// open.
[[nodiscard]] std::vector<File> provide_tools(Services& services, const PinnedTools& tools);

struct RemovedTools {
    Strings names;
    std::uint64_t bytes = 0;
};

/// Removes the tools that no build is using, and what killed runs left.
RemovedTools remove_unused_tools(bool dry_run);

}  // namespace khub
