#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/text.hpp"

namespace khub {

namespace fs = std::filesystem;

// Everything here throws `os_error` on failure.

/// An open file descriptor, closed on exec and on destruction.
class File {
public:
    File() = default;
    explicit File(int descriptor, fs::path path = {});
    File(File&& other) noexcept;
    File& operator=(File&& other) noexcept;
    File(const File&) = delete;
    File& operator=(const File&) = delete;
    ~File();

    /// `flags` and `mode` are those of `open(2)`.
    static File open(const fs::path& path, int flags, unsigned mode = 0666);
    static File open_for_reading(const fs::path& path);

    [[nodiscard]] int descriptor() const { return descriptor_; }
    [[nodiscard]] const fs::path& path() const { return path_; }
    [[nodiscard]] std::uint64_t size() const;

    /// Returns the number of bytes read, which is 0 at the end of the file.
    std::size_t read(char* buffer, std::size_t capacity) const;
    std::size_t read_at(std::uint64_t offset, char* buffer, std::size_t capacity) const;
    void write(std::string_view bytes) const;
    void write_at(std::uint64_t offset, std::string_view bytes) const;
    void sync() const;
    void close();

private:
    int descriptor_ = -1;
    fs::path path_;
};

/// A whole file mapped read-only; only the pages that are touched are read.
class MappedFile {
public:
    explicit MappedFile(const fs::path& path);
    MappedFile(MappedFile&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
    MappedFile& operator=(MappedFile&&) = delete;
    MappedFile(const MappedFile&) = delete;
    MappedFile& operator=(const MappedFile&) = delete;
    ~MappedFile();

    [[nodiscard]] std::string_view bytes() const { return bytes_; }

private:
    std::string_view bytes_;
};

inline constexpr std::size_t max_read_bytes = std::size_t{64} << 20;

/// A file over `limit` is `Errc::invalid_input`.
std::string read_file(const fs::path& path, std::size_t limit = max_read_bytes);
std::optional<std::string> read_file_if_exists(const fs::path& path,
                                               std::size_t limit = max_read_bytes);
/// Creates missing folders and writes in place. Use `replace_file` if another process may be
/// reading the file.
void write_file(const fs::path& path, std::string_view bytes, unsigned mode = 0666);

/// What is compared to notice a change without reading the file.
struct FileStamp {
    std::uint64_t size = 0;
    std::int64_t modified_ns = 0;
    friend bool operator==(const FileStamp&, const FileStamp&) = default;
};

/// Follows symlinks, and returns nothing if `stat` fails.
///
/// Container image builders give all files the same modification time, in whole seconds, whether
/// they changed or not. With `strict`, such a time is replaced by the inode's change time.
std::optional<FileStamp> stamp_of(const fs::path& path, bool strict = false);

// These three follow symlinks, and answer false where `std::filesystem` would throw.
bool path_exists(const fs::path& path);
bool is_file(const fs::path& path);
bool is_folder(const fs::path& path);

/// If `root` is writable by its group or by everyone, files and folders that this process creates
/// below it from now on get the same group and other permissions as `root`, whatever the umask.
void share_new_files_below(const fs::path& root);
/// Applies the rule of `share_new_files_below` to a new file or folder; `File::open` and
/// `make_folders` already do so. Only permissions that are in `mode` are added.
void share_new_file(const fs::path& path, int descriptor, unsigned mode = 0666);

void make_folders(const fs::path& path);
void rename_path(const fs::path& from, const fs::path& to);
/// Removes a file, symlink or folder tree. A missing path is not an error.
void remove_tree(const fs::path& path);
/// Makes the names in a folder durable.
void sync_folder(const fs::path& path);

/// The names in a folder, sorted; none if it is absent.
Strings list_folder(const fs::path& path);
/// Every file below `root`, symlinks to files too, as sorted relative paths.
Strings list_files(const fs::path& root);

/// False for a path that is empty or absolute, or has an empty, `.` or `..` part, a backslash or
/// a control character.
bool is_safe_relative_path(std::string_view path);
/// Throws `Errc::invalid_input`, naming `origin`, unless the path is safe.
void require_safe_relative_path(std::string_view path, std::string_view origin);

}  // namespace khub
