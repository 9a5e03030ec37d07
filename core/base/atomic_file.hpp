#pragma once

#include <string_view>
#include <vector>

#include "base/files.hpp"

namespace khub {

/// Temporary names start with this, so that leftovers can be told from other programs' files.
inline constexpr std::string_view temporary_prefix = ".khub-tmp-";

/// Whether this is a temporary file or folder whose process has ended (see `may_be_running`).
bool is_abandoned_temporary(const fs::path& path);

/// Replaces a file so that readers see all of the old content or all of the new, even after a
/// power cut. Destruction without `commit` leaves the destination untouched.
class AtomicFile {
public:
    /// Creates missing folders. Where the file system allows, the new file has no name until
    /// `commit`, so a killed process leaves nothing behind.
    explicit AtomicFile(fs::path destination, unsigned mode = 0666);
    AtomicFile(const AtomicFile&) = delete;
    AtomicFile& operator=(const AtomicFile&) = delete;
    ~AtomicFile();

    void write(std::string_view bytes) { file_.write(bytes); }
    [[nodiscard]] const File& file() const { return file_; }

    /// Syncs the data, renames it into place, then syncs the folder.
    void commit();

private:
    fs::path destination_;
    fs::path staged_;  // Beside the destination: rename cannot cross file systems.
    bool named_ = false;
    File file_;
};

/// Writes `bytes` through an `AtomicFile`, unless the file already holds them.
void replace_file(const fs::path& path, std::string_view bytes, unsigned mode = 0666);

/// Makes files and folders durable, faster than one after another.
void sync_together(const std::vector<fs::path>& paths);

/// A fresh folder that is removed on destruction.
class TempDir {
public:
    /// Creates the folder in the system's temporary folder.
    TempDir();
    explicit TempDir(const fs::path& parent);
    TempDir(const TempDir&) = delete;
    TempDir& operator=(const TempDir&) = delete;
    ~TempDir();

    [[nodiscard]] const fs::path& path() const { return path_; }
    /// Writes a file below this folder, and returns its path.
    fs::path write(const fs::path& relative, std::string_view bytes) const;

private:
    fs::path path_;
};

}  // namespace khub
