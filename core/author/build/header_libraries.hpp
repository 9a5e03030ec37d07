#pragma once

#include <map>
#include <string>
#include <vector>

#include "author/build/build.hpp"
#include "author/build/tool_cache.hpp"

namespace khub {

/// The libraries that `depends` names: from `--dep`, else as the catalog pins them.
class HeaderLibraries {
public:
    /// Fetches nothing. Throws for a name that is in neither `--dep` nor the catalog. A `--dep`
    /// whose version differs from the pinned version is a warning, or with `is_release` an error.
    HeaderLibraries(Services& services, const Strings& names, const BuildRequest& request,
                    bool is_release);

    /// What `provide_tools` must fetch before the members below are used.
    [[nodiscard]] const PinnedTools& tools() const { return tools_; }

    [[nodiscard]] const fs::path& folder(const std::string& name) const {
        return folders_.at(name);
    }
    [[nodiscard]] Strings include_folders(const Strings& names) const;
    /// A hash of the library's headers that does not depend on where they came from.
    const std::string& digest(const std::string& name);

private:
    std::map<std::string, fs::path> folders_;
    std::map<std::string, std::string> digests_;
    PinnedTools tools_;
};

}  // namespace khub
