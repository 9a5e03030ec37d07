#pragma once

#include "author/build/tool_cache.hpp"

namespace khub {

/// Gets pinned tools through the user's own package managers and git, so that their mirrors,
/// proxies and credentials apply.
class ToolDownloader {
public:
    /// Throws if a program that one of `tools` needs is not installed.
    ToolDownloader(Services& services, const PinnedTools& tools);

    /// Returns a new folder in `scratch` with the tool's files. Throws `Errc::network` if the
    /// download fails, and `Errc::integrity` if the files do not match their pins.
    [[nodiscard]] fs::path download(const PinnedTool& tool, const fs::path& scratch) const;

private:
    Strings conda_;
    /// At most one of `pip_` and `uv_` is set.
    Strings pip_;
    Strings uv_;
};

}  // namespace khub
