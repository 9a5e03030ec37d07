#pragma once

#include <optional>
#include <string>
#include <vector>

#include "author/publish/branch_update.hpp"
#include "author/publish/labels.hpp"
#include "hub/hub_writer.hpp"

namespace khub {

/// One variant as it will be stored on the hub.
struct VariantFiles {
    std::string variant;
    /// Every file except the metadata and its signature.
    std::vector<UploadFile> files;
    BuildLabel label;

    /// `build/VARIANT/FILE`.
    [[nodiscard]] std::string path_of(std::string_view file) const;
};

/// All that a publish puts on its branch.
struct ReleaseFiles {
    std::vector<VariantFiles> variants;
    /// Absent if there is no `benchmarks` folder; the benchmarks on the hub are then kept.
    std::optional<std::vector<UploadFile>> benchmarks;
    /// The `README.md`, if the release is published to `main` itself.
    std::optional<UploadFile> card;
    /// Set when the signatures were made by this run.
    std::optional<PublicKey> signer;

    /// Hashes every file, and completes and signs the metadata in memory.
    static ReleaseFiles collect(const LocalRelease& release, const fs::path& folder,
                                const DefaultLabels& defaults, const GateReport& report,
                                const std::optional<PrivateKey>& key);

    /// Reuses the branch's signatures that are still valid. Signing is randomised, so without this,
    /// publishing the same builds again would always make a new commit.
    void keep_published_signatures(const Hub& hub, const RepoId& repo, const BranchState& state,
                                   Reporter& reporter);

    /// Replaces the variants that this release carries, and keeps the others.
    [[nodiscard]] BranchChanges changes_to(const BranchState& state) const;

    /// Reads the commit as a consumer would. Throws `Errc::integrity` if it is not this release.
    void read_back(const Hub& hub, const RepoId& repo, const std::string& commit) const;
};

/// The text of the `CARD.md` beside the variants, or else beside the manifest, filled in.
std::optional<std::string> find_card(const LocalRelease& release, const RepoId& repo,
                                     Reporter& reporter);

}  // namespace khub
