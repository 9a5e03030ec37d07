#pragma once

#include <cerrno>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "store/store.hpp"

namespace khub {

/// Whether this `errno` from `symlink` means that the file system has no symlinks, as with FAT and
/// many mounted buckets and Windows shares.
inline bool lacks_symlinks(int error) {
    return error == EOPNOTSUPP || error == ENOSYS || error == EPERM;
}

/// A build whose every file has been checked against its id.
struct StagedBuild {
    /// A private folder, named after the variant and laid out like the final build: subfolders, and
    /// symlinks to the blobs.
    fs::path folder;
    /// Sorted by path.
    std::vector<RepoFile> files;
    /// Maps each path to its content's SHA-256 in hex.
    std::map<std::string, std::string> sha256;
    std::uint64_t downloaded_bytes = 0;
};

class WorkFolder;

/// Fills a staging's work folder with blobs from elsewhere, in the background.
class BlobSupply {
public:
    using Open = std::function<std::unique_ptr<BlobSupply>(const Store&, BuildKey, WorkFolder&)>;

    /// Cancels any transfers that are still running.
    virtual ~BlobSupply() = default;

    /// No two files may have the same content id.
    virtual void add(std::vector<RepoFile> files) = 0;
    /// Waits for all files. Returns each content id's SHA-256.
    virtual std::map<std::string, std::string> finish() = 0;
    [[nodiscard]] virtual std::uint64_t bytes_received() const = 0;
};

/// Brings one build into the store: add its files, call `finish`, check the result, then `commit`.
/// The build is invisible until `commit`, and destroying the staging earlier discards it.
///
/// Paths are relative to the build. Adding a path again with the same id does nothing. Content that
/// does not match its id is `Errc::integrity`. One thread at a time may use a staging, but many
/// stagings may run at once, in any order, in one process or in several.
class Staging {
public:
    /// Fills `buffer` and returns the number of bytes read; 0 at the end.
    using Reader = std::function<std::size_t(char* buffer, std::size_t capacity)>;

    /// Throws `Errc::io`, with advice, if the cache cannot be written.
    Staging(const Store& store, BuildKey key);
    Staging(Staging&& other) noexcept;
    Staging& operator=(Staging&& other) noexcept;
    ~Staging();

    /// Has a `BlobSupply` fetch the files. Returns at once; `finish` reports any failure. May be
    /// called for each page of a listing, and calls `open` only the first time that a supply is
    /// needed.
    void add_supplied(const BlobSupply::Open& open, const std::vector<RepoFile>& files);
    /// Call this before passing the same path to `add_supplied`, to avoid downloading the file.
    void add_bytes(const RepoFile& file, std::string_view bytes);
    /// Reads `file.size` bytes, and refuses a stream that has more or fewer.
    void add_stream(const RepoFile& file, const Reader& read);
    void add_copy(const RepoFile& file, const fs::path& source);

    /// Waits for all files, moving a progress bar, and starts syncing them to disk. Nothing may be
    /// added afterwards.
    const StagedBuild& finish();

    /// Waits until the build is on disk, renames it into place (repairing a damaged or partial
    /// copy), writes its receipt and removes the commit's `trees/` file. Does not point a branch's
    /// ref at the commit.
    ///
    /// The receipt takes the version and revision from `release`, the needs and the signer from
    /// `build`, and the files, size and hashes from what was staged.
    Receipt commit(const Release& release, Build build, std::string hub);

private:
    class State;
    std::unique_ptr<State> state_;
};

/// Lists a local build's files as a hub would, with none marked as LFS. Skips Python's bytecode.
std::vector<RepoFile> describe_build_folder(const fs::path& folder);

}  // namespace khub
