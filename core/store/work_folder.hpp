#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "base/file_lock.hpp"
#include "base/files.hpp"
#include "base/hash.hpp"
#include "format/release.hpp"
#include "store/layout.hpp"

namespace khub {

inline constexpr std::size_t copy_buffer_bytes = std::size_t{256} << 10;

/// Checks bytes against a listed file's size and id, and computes their SHA-256 in the same pass.
class ContentCheck {
public:
    explicit ContentCheck(const RepoFile& file);

    /// Throws `Errc::integrity` if the bytes exceed the file's size.
    void update(std::string_view bytes);
    /// Reads `source` from the offset `size()` up to the offset `end`.
    void update_from(const File& source, std::uint64_t end);
    [[nodiscard]] std::uint64_t size() const { return size_; }

    /// Returns the SHA-256 in hex. Throws `Errc::integrity`, showing both ids, if the content does
    /// not match.
    std::string finish();

private:
    RepoFile file_;
    Hasher sha256_;
    std::optional<Hasher> git_;
    std::uint64_t size_ = 0;
};

Error too_long_error(const RepoFile& file);

/// Returns the SHA-256 of the file at `path` if its content matches `file`.
std::optional<std::string> sha256_if_sound(const fs::path& path, const RepoFile& file);

/// Starts writing a range (by default, the whole file) to disk, so that a later sync is quick.
void start_writeback(const File& file, std::uint64_t offset = 0, std::uint64_t length = 0);

/// A staging's private folder. It has `blobs/` and `snapshots/` like the repository's folder, so a
/// relative symlink made here still works after it is moved into the store.
///
/// Other processes may read the folder and hard-link its blobs, and may remove it once the owning
/// process has died.
class WorkFolder {
public:
    explicit WorkFolder(RepoLayout layout);
    WorkFolder(const WorkFolder&) = delete;
    WorkFolder& operator=(const WorkFolder&) = delete;
    ~WorkFolder();

    [[nodiscard]] const RepoLayout& layout() const { return layout_; }
    [[nodiscard]] const fs::path& path() const { return path_; }
    [[nodiscard]] fs::path blob(const RepoFile& file) const { return blob_in(path_, file); }
    static fs::path blob_in(const fs::path& work_folder, const RepoFile& file);

    /// Checks and keeps a file's content, and returns its SHA-256.
    std::string put(const RepoFile& file, std::string_view bytes) const;
    /// Like `put`, but hard-links or copies the content from `source`. Returns nothing if `source`
    /// is missing or does not match.
    [[nodiscard]] std::optional<std::string> adopt(const RepoFile& file,
                                                   const fs::path& source) const;

    /// The repository's other work folders, including those of dead processes.
    [[nodiscard]] std::vector<fs::path> others() const;
    /// Updates the folder's time, so that other machines can tell that this process is still
    /// working.
    void touch() const;
    /// Leaves the folder behind on destruction, for the next run to resume from.
    void keep() { kept_ = true; }
    void remove();

private:
    RepoLayout layout_;
    fs::path path_;
    std::optional<FileLock> owner_;
    bool kept_ = false;
};

std::vector<fs::path> work_folders(const RepoLayout& layout);
/// Returns false only if the process that owns the folder is known to have ended.
bool is_work_folder_alive(const fs::path& folder);

}  // namespace khub
