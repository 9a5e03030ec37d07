#pragma once

#include <optional>
#include <string>

#include "author/publish/branch_update.hpp"

namespace khub {

class Services;

struct PublishOptions {
    fs::path folder = ".";
    /// `repo_id` and `branch` override the manifest's `[general.hub]`.
    std::optional<std::string> repo_id;
    std::optional<std::string> branch;
    /// The file of a private key to sign with.
    std::optional<std::string> key;
    bool is_private = false;
    bool create_pr = false;
    bool strict = false;
    /// Allows a build to support fewer devices or systems than the published build does.
    bool allow_narrowing = false;
    /// Checks and compares, but writes nothing. Needs no token.
    bool dry_run = false;
};

struct Publication {
    RepoId repo;
    std::string branch;
    Strings variants;
    /// Empty unless the builds were signed with a key.
    std::string signer;
    /// In a dry run, `release` and `card` say what would change, and have no commit.
    BranchOutcome release;
    /// The `README.md` on `main`.
    BranchOutcome card;
};

/// Checks the builds in a folder and publishes them. The folder is not changed, and nothing is
/// uploaded unless every check passes.
Publication publish(const PublishOptions& options, const Hub& hub, Services& services,
                    Reporter& reporter);

}  // namespace khub
