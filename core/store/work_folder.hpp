#pragma once

#include <optional>
#include <vector>

#include "base/file_lock.hpp"
#include "store/layout.hpp"

namespace khub {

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
