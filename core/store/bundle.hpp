#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/atomic_file.hpp"
#include "format/lock.hpp"
#include "store/receipt.hpp"

namespace khub {

// A bundle is a tar.zst that holds `bundle.json` (the size and hash of every other entry),
// `khub.lock`, `advisories/OWNER/NAME.json`, and `blobs/SHA256` for the builds' files. A build's
// own paths are never used as archive paths, so they cannot direct where files are unpacked.

inline constexpr int bundle_format_version = 1;
/// The folder in the cache where bundles are unpacked. `khub bundle import` holds a shared lock on
/// this name + `.lock`.
inline constexpr std::string_view bundle_scratch_folder = ".locks/khub-bundles";

struct BundledFile {
    RepoFile file;
    /// The SHA-256 of the content, in hex.
    std::string sha256;

    friend bool operator==(const BundledFile&, const BundledFile&) = default;
};

struct BundledBuild {
    BuildKey key;
    std::vector<BundledFile> files;
    /// The folder that holds the files. Used only for writing a bundle.
    fs::path folder;
};

struct BundleContents {
    /// The text of `khub.lock`.
    std::string lock;
    /// The text of each repository's advisories.
    std::map<RepoId, std::string> advisories;
    std::vector<BundledBuild> builds;
};

/// Writes a bundle reproducibly: the same contents, in any order, give the same bytes. Throws
/// `Errc::integrity` if a file no longer matches its hash.
void write_bundle(const fs::path& destination, BundleContents contents);

/// A bundle unpacked into a private folder, which the destructor removes.
class UnpackedBundle {
public:
    /// Unpacks into a new folder in `parent`. Throws `Errc::integrity` unless the archive holds
    /// exactly what it declares, and each build's file list has the hash recorded in the bundle's
    /// lock.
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
