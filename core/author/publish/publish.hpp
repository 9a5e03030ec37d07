#pragma once

#include <optional>
#include <string>

#include "author/publish/branch_update.hpp"

namespace khub {

class Services;

struct PublishOptions {
    fs::path folder = ".";
    /// These two win over `[general.hub]` of the manifest.
    std::optional<std::string> repo_id;
    std::optional<std::string> branch;
    /// The file of a private key to sign with.
    std::optional<std::string> key;
    bool is_private = false;
    bool create_pr = false;
    bool strict = false;
    /// A build may serve fewer devices or systems than the published one.
    bool allow_narrowing = false;
    /// Checks and compares, but writes nothing. Needs no token.
    bool dry_run = false;
};

struct Publication {
    RepoId repo;
    std::string branch;
    Strings variants;
    /// Empty unless a key signed.
    std::string signer;
    /// In a dry run these say what would change, and have no commit.
    BranchOutcome release;
    /// The `README.md` on `main`.
    BranchOutcome card;
};

/// Checks the builds in a folder and publishes them. The folder is not changed, and nothing is
/// uploaded unless every check passes.
Publication publish(const PublishOptions& options, const Hub& hub, Services& services,
                    Reporter& reporter);

}  // namespace khub
