#pragma once

#include <cstdint>
#include <vector>

#include "base/files.hpp"
#include "catalog/pinned_tool.hpp"

namespace khub {

class Services;

using PinnedTools = std::vector<const PinnedTool*>;

/// Where pinned tools are kept. The number is the version of the layout.
fs::path tools_folder();
/// It exists only once the tool is complete.
fs::path folder_of(const PinnedTool& tool);
/// The file that lists what one of a tool's `stand_ins` exports, a name on each line.
fs::path symbols_file(const fs::path& tool_folder, const std::string& library);

/// The size of the packages that are not in the cache yet. That of a git commit is not known.
std::uint64_t download_size(const PinnedTools& tools);

/// Fetches the tools that the cache lacks. While the result lives, `cache gc` leaves them alone.
[[nodiscard]] std::vector<File> provide_tools(Services& services, const PinnedTools& tools);

struct RemovedTools {
    Strings names;
    std::uint64_t bytes = 0;
};

/// Removes the tools that no build is using, and what killed runs left.
RemovedTools remove_unused_tools(bool dry_run);

}  // namespace khub
