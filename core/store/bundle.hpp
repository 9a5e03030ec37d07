#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/atomic_file.hpp"
#include "format/lock.hpp"
#include "store/receipt.hpp"

namespace khub {

// A bundle is a tar.zst of `bundle.json`, which declares every other entry with its size and hash;
// `khub.lock`; `advisories/OWNER/NAME.json`; and `blobs/SHA256` for the builds' files. No path of
// a build is an archive's path, so unpacking cannot be steered.

inline constexpr int bundle_format_version = 1;
/// Where in the cache bundles are unpacked. An import holds a shared lock on this name + `.lock`.
inline constexpr std::string_view bundle_scratch_folder = ".locks/khub-bundles";

struct BundledFile {
    RepoFile file;
    /// The content's, in hex.
    std::string sha256;

    friend bool operator==(const BundledFile&, const BundledFile&) = default;
};

struct BundledBuild {
    BuildKey key;
    std::vector<BundledFile> files;
    /// Where the files lie, for writing a bundle.
    fs::path folder;
};

struct BundleContents {
    /// The text of `khub.lock`.
    std::string lock;
    /// The text of each repository's advisories.
    std::map<RepoId, std::string> advisories;
    std::vector<BundledBuild> builds;
};

/// The same contents, in any order, give the same bytes. Throws `Errc::integrity` if a file no
/// longer has its hash.
void write_bundle(const fs::path& destination, BundleContents contents);

/// A bundle, unpacked into a private folder that goes with this object.
class UnpackedBundle {
public:
    /// Checks that the archive holds just what it declares, and that each build's listing has the
    /// hash that the bundle's lock gives it; else `Errc::integrity`. The folder is made in
    /// `parent`.
    UnpackedBundle(const fs::path& archive, const fs::path& parent);

    [[nodiscard]] const BundleContents& contents() const { return contents_; }
    [[nodiscard]] const Lock& lock() const { return lock_; }
    /// The release that the lock pins for one of the builds.
    [[nodiscard]] const Release& release_of(const BundledBuild& build) const;
    [[nodiscard]] fs::path path_of(const BundledFile& file) const;

private:
    TempDir folder_;
    BundleContents contents_;
    Lock lock_;
};

}  // namespace khub
