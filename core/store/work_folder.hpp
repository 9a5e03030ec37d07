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

/// Holds bytes against a listed file's size and id, and takes their SHA-256 in the same pass.
class ContentCheck {
public:
    explicit ContentCheck(const RepoFile& file);

    /// Throws `Errc::integrity` beyond the file's size.
    void update(std::string_view bytes);
    /// Reads on from `source`, up to the offset `end`.
    void update_from(const File& source, std::uint64_t end);
    [[nodiscard]] std::uint64_t size() const { return size_; }

    /// The SHA-256 in hex. Throws `Errc::integrity`, with both ids, for other content.
    std::string finish();

private:
    RepoFile file_;
    Hasher sha256_;
    std::optional<Hasher> git_;
    std::uint64_t size_ = 0;
};

Error too_long_error(const RepoFile& file);

/// The SHA-256 of what lies at `path`, if that is this file's content.
std::optional<std::string> sha256_if_sound(const fs::path& path, const RepoFile& file);

/// Has the system start writing a range (by default, all) to disk, so that a later sync is short.
void start_writeback(const File& file, std::uint64_t offset = 0, std::uint64_t length = 0);

/// A staging's private folder. It is a small copy of the repository's, with `blobs/` and
/// `snapshots/`, so a relative symlink made here is still right after it is renamed out.
///
/// Other processes may read it and link to its blobs, and remove it once its owner is dead.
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
    /// The same for content that may lie at `source`, which is linked where possible.
    [[nodiscard]] std::optional<std::string> adopt(const RepoFile& file,
                                                   const fs::path& source) const;

    /// The repository's other work folders, living or dead.
    [[nodiscard]] std::vector<fs::path> others() const;
    /// Shows machines that cannot see this process that it is at work.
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
/// False only when its owner is known to be gone.
bool is_work_folder_alive(const fs::path& folder);

}  // namespace khub
