#pragma once

#include <cstddef>
#include <vector>

#include "hub/hub_writer.hpp"

namespace khub {

/// The Hub times a commit out after a minute, so its own uploaders use this limit. Deletions count
/// too.
inline constexpr std::size_t max_commit_operations = 1000;

struct CommitParts {
    /// Never empty. The caller sets each later commit's parent as it makes the commits.
    std::vector<CommitRequest> commits;
    /// Whether a build spans several commits, so that users must not see the intermediate commits.
    bool splits_a_build = false;
};

/// Splits a commit into commits of at most `limit` operations, between builds where possible. A
/// split build has no `metadata.json` until its last commit, which marks the earlier commits as
/// incomplete. `present` holds the parent commit's files.
CommitParts split_commit(CommitRequest whole, const std::vector<RepoFile>& present,
                         std::size_t limit = max_commit_operations);

}  // namespace khub
