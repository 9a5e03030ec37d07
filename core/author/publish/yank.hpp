#pragma once

#include <optional>
#include <string>
#include <vector>

#include "author/publish/branch_update.hpp"
#include "format/release.hpp"

namespace khub {

struct YankRequest {
    /// Must resolve to exactly one release.
    Requirement kernel;
    /// Patterns over variant names; none means every build.
    Strings variants;
    std::string reason;
    /// The revision to recommend. Without it, the release's history is searched.
    std::optional<std::string> use;
    bool undo = false;
    bool create_pr = false;
};

struct YankOutcome {
    std::string commit;
    /// The yanks that were added, or with `undo` removed.
    std::vector<Yank> yanks;
    BranchOutcome advisories;
};

/// Marks builds as yanked in the repository's advisories, or takes the marks away. No build's file
/// is touched.
YankOutcome yank_builds(const YankRequest& request, const Hub& hub, Reporter& reporter);

}  // namespace khub
