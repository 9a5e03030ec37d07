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

/// Whether this `errno` of `symlink` says that the file system has none, as FAT and many mounted
/// buckets and Windows shares do.
inline bool lacks_symlinks(int error) {
    return error == EOPNOTSUPP || error == ENOSYS || error == EPERM;
}

/// A build whose every file has been checked against its id.
struct StagedBuild {
    /// Private, and laid out as the build will be: folders, and symlinks to the content. Its last
    /// part is the variant's name.
    fs::path folder;
    /// Sorted by path.
    std::vector<RepoFile> files;
    /// From each path to its content's SHA-256 in hex.
    std::map<std::string, std::string> sha256;
    std::uint64_t downloaded_bytes = 0;
};

class WorkFolder;

/// Fills a staging's work folder with blobs from elsewhere, in the background.
class BlobSupply {
public:
    using Open = std::function<std::unique_ptr<BlobSupply>(const Store&, BuildKey, WorkFolder&)>;

    /// Cancels what is running.
    virtual ~BlobSupply() = default;

    /// No two files may have the same content id.
    virtual void add(std::vector<RepoFile> files) = 0;
    /// Waits for all files. Returns each content id's SHA-256.
    virtual std::map<std::string, std::string> finish() = 0;
    [[nodiscard]] virtual std::uint64_t bytes_received() const = 0;
};

/// Brings one build into the store: add its files, `finish`, check the result, `commit`. Until then
/// nothing of it is visible, and destruction undoes it.
///
/// Paths are relative to the build. Adding a path again with the same id does nothing. Content that
/// does not match its id is `Errc::integrity`. One thread at a time may use a staging, but many
/// stagings may run at once, in any order, in one process or in several.
class Staging {
public:
    /// Returns how many bytes it gave; 0 at the end.
    using Reader = std::function<std::size_t(char* buffer, std::size_t capacity)>;

    /// Throws `Errc::io`, with advice, if the cache cannot be written.
    Staging(const Store& store, BuildKey key);
    Staging(Staging&& other) noexcept;
    Staging& operator=(Staging&& other) noexcept;
    ~Staging();

    /// Returns at once, and failures surface in `finish`. Call it once for each page of a listing;
    /// `open` is used for the first.
    void add_supplied(const BlobSupply::Open& open, const std::vector<RepoFile>& files);
    /// Add these before the same path is asked of a supply, to save that download.
    void add_bytes(const RepoFile& file, std::string_view bytes);
    /// Reads `file.size` bytes, and refuses a stream that has more or fewer.
    void add_stream(const RepoFile& file, const Reader& read);
    void add_copy(const RepoFile& file, const fs::path& source);

    /// Waits for all files, moving a progress bar. Nothing may be added afterwards.
    const StagedBuild& finish();

    /// Makes the build durable, renames it into place (mending a damaged or partial copy), writes
    /// its receipt and removes the commit's `trees/` file. It does not set a ref.
    ///
    /// `release` gives the version and revision, and `build` the needs and the signer; the files,
    /// size and hashes are those that were staged.
    Receipt commit(const Release& release, Build build, std::string hub);

private:
    class State;
    std::unique_ptr<State> state_;
};

/// A local build's files as a hub would list them, none as LFS, and without Python's bytecode.
std::vector<RepoFile> describe_build_folder(const fs::path& folder);

}  // namespace khub
