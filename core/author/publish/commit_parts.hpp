#pragma once

#include <cstddef>
#include <vector>

#include "hub/hub_writer.hpp"

namespace khub {

/// The Hub gives a commit a minute, so its own uploaders stop here. Deletions count too.
inline constexpr std::size_t max_commit_operations = 1000;

struct CommitParts {
    /// At least one. The parent of each but the first is to be set as they are made.
    std::vector<CommitRequest> commits;
    /// Whether a build is spread over several of them, so that users must not see those between.
    bool splits_a_build = false;
};

/// Divides a commit into some of at most `limit` operations, between builds where that is possible.
/// A build that must be split has no `metadata.json` until its last part, which marks the commits
/// between as incomplete. `present` has the files of the parent.
CommitParts split_commit(CommitRequest whole, const std::vector<RepoFile>& present,
                         std::size_t limit = max_commit_operations);

}  // namespace khub
