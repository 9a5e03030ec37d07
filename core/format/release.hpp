#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "format/metadata.hpp"
#include "format/spec.hpp"

namespace khub {

/// A file as a hub lists it.
struct RepoFile {
    std::string path;
    std::uint64_t size = 0;
    /// The git blob id in hex: of the content, or of its pointer for an LFS file.
    std::string git_id;
    /// The content's SHA-256 in hex, for an LFS file only.
    std::optional<std::string> lfs_sha256;

    /// The hash of the content, which is also the name of its blob in the cache.
    [[nodiscard]] const std::string& content_id() const {
        return lfs_sha256 ? *lfs_sha256 : git_id;
    }
    friend bool operator==(const RepoFile&, const RepoFile&) = default;
};

/// What git keeps in place of a file that is stored with LFS.
std::string lfs_pointer(std::string_view sha256, std::uint64_t size);

/// `sha256-<hex>` over a build's files, whose paths are relative to it, as in `kernels.lock`.
std::string files_hash(std::vector<RepoFile> files);

/// One build of a release. A lock holds all of this but `files`.
struct Build {
    /// The folder's name under `build/`.
    std::string variant;
    BuildNeeds needs;
    /// Empty until known.
    std::string files_hash;
    std::uint64_t size = 0;
    /// Empty without a `metadata.json`.
    std::string metadata_sha256;
    /// Who signed it, as the trust layer spells it; empty for nobody.
    std::string signer;
    /// Paths are relative to the build's folder. Empty until listed.
    std::vector<RepoFile> files;

    friend bool operator==(const Build&, const Build&) = default;
};

/// A kernel at one commit.
struct Release {
    RepoId repo;
    /// Absent if the release was not found through a version branch, `vN`.
    std::optional<int> version;
    /// The branch, tag or commit that was resolved to `commit`: `v2`, `main`.
    std::string revision;
    std::string commit;
    /// Sorted by variant.
    std::vector<Build> builds;

    /// `acme/gelu@2`, `acme/gelu@rev:main`.
    [[nodiscard]] std::string to_string() const;
    /// The requirement that names this version or revision, and no other.
    [[nodiscard]] Requirement as_requirement() const;
    [[nodiscard]] Release without_builds() const { return {repo, version, revision, commit, {}}; }
    [[nodiscard]] const Build* find_build(std::string_view variant) const;
    friend bool operator==(const Release&, const Release&) = default;
};

inline constexpr std::string_view kernel_status_file = "kernel-status.toml";

/// A `kernel-status.toml`, which says that a kernel has moved.
struct Redirect {
    RepoId destination;
    std::optional<std::string> revision;

    /// Throws `Errc::invalid_input`, also for any other kind of status.
    static Redirect parse(std::string_view text, std::string_view origin);
};

/// The advisories file is in the root of a repository, on the branch `advisories_branch`.
inline constexpr std::string_view advisories_file = "khub-advisories.json";
inline constexpr std::string_view advisories_branch = "main";
inline constexpr std::size_t max_advisories_bytes = std::size_t{4} << 20;

/// One build that its publisher withdrew.
struct Yank {
    std::string commit;
    std::string variant;
    /// `Build::files_hash`. It makes the yank apply to every commit with the same files for this
    /// variant, such as a later commit that only adds other variants.
    std::string files_hash;
    std::string reason;
    /// A commit whose build of this variant is good.
    std::optional<std::string> use;

    /// "yanked: REASON; the last good build is `acme/gelu@rev:COMMIT`".
    [[nodiscard]] std::string describe(const RepoId& repo) const;
    friend bool operator==(const Yank&, const Yank&) = default;
};

/// A repository's `khub-advisories.json`.
struct Advisories {
    std::vector<Yank> yanks;

    /// Throws `Errc::invalid_input`, also for a newer format. `origin` names the text.
    static Advisories parse(std::string_view text, std::string_view origin);
    [[nodiscard]] std::string to_text() const;

    /// The yank that applies to the build, or nullptr. Fill in `build.files_hash` first: without
    /// it, the build matches only at the commit that the yank names.
    [[nodiscard]] const Yank* find(std::string_view commit, const Build& build) const;

    friend bool operator==(const Advisories&, const Advisories&) = default;
};

}  // namespace khub
