#include "base/files.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <mutex>

#include "base/error.hpp"

namespace khub {
namespace {

constexpr std::size_t max_relative_path_bytes = 4096;

/// Repeats a system call that a signal interrupted, and throws if it fails.
template <typename Call>
auto checked(std::string_view action, const fs::path& path, Call call) {
    for (;;) {
        const auto result = call();
        if (result >= 0) {
            return result;
        }
        if (errno != EINTR) {
            throw os_error(action, path.native(), errno);
        }
    }
}

void throw_if(const std::error_code& problem, std::string_view action, const fs::path& path) {
    if (problem) {
        throw os_error(action, path.native(), problem.value());
    }
}

std::optional<struct stat> status_of(const fs::path& path) {
    struct stat status{};
    return stat(path.c_str(), &status) == 0 ? std::optional(status) : std::nullopt;
}

bool means_absent(int number) {
    return number == ENOENT || number == ENOTDIR;
}

/// The folders given to `share_new_files_below`, each ending in a slash. The list is process-wide,
/// like the umask that it overrides.
struct SharedRoots {
    std::mutex mutex;
    Strings paths;
};

SharedRoots& shared_roots() {
    static SharedRoots roots;
    return roots;
}

/// The permissions of group and others that something new at `path` must have.
unsigned shared_permissions(const fs::path& path) {
    SharedRoots& roots = shared_roots();
    const std::scoped_lock lock(roots.mutex);
    for (const std::string& root : roots.paths) {
        const auto status = path.native().starts_with(root) ? status_of(root) : std::nullopt;
        if (status && (status->st_mode & (S_IWGRP | S_IWOTH)) != 0) {
            // In a sticky folder, users may add their own files and not change another's.
            return status->st_mode & ((status->st_mode & S_ISVTX) != 0 ? 0055U : 0077U);
        }
    }
    return 0;
}

std::string read_all(const File& file, std::size_t limit) {
    // The stated size is only a guess: files in /proc and /sys misstate theirs.
    constexpr std::size_t page = 4096;
    const std::uint64_t stated = file.size();
    std::string bytes;
    std::size_t filled = 0;
    while (stated <= std::max(limit, page) && filled <= limit) {
        if (filled == bytes.size()) {
            bytes.resize(std::max<std::size_t>({stated + 1, filled * 2, page}));
        }
        const std::size_t count = file.read(bytes.data() + filled, bytes.size() - filled);
        filled += count;
        // The buffer is larger than the stated size, so a read that stops at exactly that size has
        // reached the end of the file.
        if (count == 0 || (filled == stated && filled <= limit)) {
            bytes.resize(filled);
            return bytes;
        }
    }
    throw Error(Errc::invalid_input,
                fmt::format("`{}` is larger than {}", file.path().native(), format_size(limit)));
}

}  // namespace

File::File(int descriptor, fs::path path) : descriptor_(descriptor), path_(std::move(path)) {}

File::File(File&& other) noexcept
    : descriptor_(std::exchange(other.descriptor_, -1)), path_(std::move(other.path_)) {}

File& File::operator=(File&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    path_.swap(other.path_);
    other.close();
    return *this;
}

File::~File() {
    close();
}

File File::open(const fs::path& path, int flags, unsigned mode) {
    const auto action = (flags & O_ACCMODE) == O_RDONLY ? "read" : "write";
    File file(checked(action, path, [&] { return ::open(path.c_str(), flags | O_CLOEXEC, mode); }),
              path);
    if ((flags & O_CREAT) != 0) {
        share_new_file(path, file.descriptor(), mode);
    }
    return file;
}

File File::open_for_reading(const fs::path& path) {
    return open(path, O_RDONLY);
}

std::uint64_t File::size() const {
    struct stat status{};
    checked("examine", path_, [&] { return fstat(descriptor_, &status); });
    return static_cast<std::uint64_t>(status.st_size);
}

std::size_t File::read(char* buffer, std::size_t capacity) const {
    return checked("read", path_, [&] { return ::read(descriptor_, buffer, capacity); });
}

std::size_t File::read_at(std::uint64_t offset, char* buffer, std::size_t capacity) const {
    return checked("read", path_, [&] {
        return pread(descriptor_, buffer, capacity, static_cast<off_t>(offset));
    });
}

void File::write(std::string_view bytes) const {
    while (!bytes.empty()) {
        bytes.remove_prefix(checked(
            "write", path_, [&] { return ::write(descriptor_, bytes.data(), bytes.size()); }));
    }
}

void File::write_at(std::uint64_t offset, std::string_view bytes) const {
    while (!bytes.empty()) {
        const auto count = checked("write", path_, [&] {
            return pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
        });
        bytes.remove_prefix(count);
        offset += count;
    }
}

void File::sync() const {
    // Some file systems cannot sync a folder, and say so with EINVAL.
    checked("write", path_, [&] { return fsync(descriptor_) == 0 || errno == EINVAL ? 0 : -1; });
}

void File::close() {
    if (descriptor_ >= 0) {
        ::close(std::exchange(descriptor_, -1));
    }
}

MappedFile::MappedFile(const fs::path& path) {
    // Without O_NONBLOCK, opening a named pipe would wait for a writer.
    const File file = File::open(path, O_RDONLY | O_NONBLOCK);
    const std::size_t size = file.size();
    if (size == 0) {
        return;
    }
    const void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.descriptor(), 0);
    if (start == MAP_FAILED) {
        throw os_error("read", path.native(), is_folder(path) ? EISDIR : errno);
    }
    bytes_ = {static_cast<const char*>(start), size};
}

MappedFile::~MappedFile() {
    if (!bytes_.empty()) {
        munmap(const_cast<char*>(bytes_.data()), bytes_.size());
    }
}

std::string read_file(const fs::path& path, std::size_t limit) {
    return read_all(File::open_for_reading(path), limit);
}

std::optional<std::string> read_file_if_exists(const fs::path& path, std::size_t limit) {
    // Missing files are common, so avoid throwing: a process's first exception costs a good part of
    // a millisecond.
    const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
    if (descriptor >= 0) {
        return read_all(File(descriptor, path), limit);
    }
    if (means_absent(errno)) {
        return std::nullopt;
    }
    throw os_error("read", path.native(), errno);
}

void write_file(const fs::path& path, std::string_view bytes, unsigned mode) {
    make_folders(path.parent_path());
    File::open(path, O_WRONLY | O_CREAT | O_TRUNC, mode).write(bytes);
}

std::optional<FileStamp> stamp_of(const fs::path& path, bool strict) {
    const auto status = status_of(path);
    if (!status) {
        return std::nullopt;
    }
#ifdef __APPLE__
    const timespec time =
        strict && status->st_mtimespec.tv_nsec == 0 ? status->st_ctimespec : status->st_mtimespec;
#else
    const timespec time =
        strict && status->st_mtim.tv_nsec == 0 ? status->st_ctim : status->st_mtim;
#endif
    return FileStamp{static_cast<std::uint64_t>(status->st_size),
                     time.tv_sec * 1'000'000'000 + time.tv_nsec};
}

bool path_exists(const fs::path& path) {
    return status_of(path).has_value();
}

bool is_file(const fs::path& path) {
    const auto status = status_of(path);
    return status && S_ISREG(status->st_mode);
}

bool is_folder(const fs::path& path) {
    const auto status = status_of(path);
    return status && S_ISDIR(status->st_mode);
}

void share_new_files_below(const fs::path& root) {
    SharedRoots& roots = shared_roots();
    const std::scoped_lock lock(roots.mutex);
    add_unique(roots.paths, root.native() + "/");
}

void share_new_file(const fs::path& path, int descriptor, unsigned mode) {
    const unsigned wanted = shared_permissions(path) & mode;
    struct stat status{};
    if (wanted != 0 && fstat(descriptor, &status) == 0 && (status.st_mode & wanted) != wanted) {
        fchmod(descriptor, (status.st_mode & 07777U) | wanted);
    }
}

void make_folders(const fs::path& path) {
    std::vector<fs::path> missing;
    for (fs::path at = path; at.has_relative_path() && !path_exists(at); at = at.parent_path()) {
        missing.push_back(at);
    }
    std::error_code problem;
    if (!path.empty()) {
        fs::create_directories(path, problem);
    }
    throw_if(problem, "create", path);
    for (const fs::path& made : missing) {
        share_new_file(made, File(open(made.c_str(), O_RDONLY | O_CLOEXEC)).descriptor(), 0777);
    }
}

void rename_path(const fs::path& from, const fs::path& to) {
    checked("write", to, [&] { return std::rename(from.c_str(), to.c_str()); });
}

void remove_tree(const fs::path& path) {
    std::error_code problem;
    // Another process that removes the same tree makes entries vanish under us.
    constexpr int attempts = 8;
    for (int attempt = 0; attempt < attempts; ++attempt) {
        fs::remove_all(path, problem);
        if (!means_absent(problem.value())) {
            throw_if(problem, "remove", path);
            return;
        }
    }
}

void sync_folder(const fs::path& path) {
    File::open(path.empty() ? "." : path, O_RDONLY | O_DIRECTORY).sync();
}

Strings list_folder(const fs::path& path) {
    // `readdir` is faster than `fs::directory_iterator`, which builds a whole path for each entry.
    const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir(path.c_str()), closedir);
    Strings names;
    while (folder) {
        errno = 0;
        const dirent* entry = readdir(folder.get());
        if (entry == nullptr) {
            break;
        }
        if (const std::string_view name = entry->d_name; name != "." && name != "..") {
            names.emplace_back(name);
        }
    }
    if (errno != 0 && !means_absent(errno)) {
        throw os_error("list", path.native(), errno);
    }
    std::sort(names.begin(), names.end());
    return names;
}

Strings list_files(const fs::path& root) {
    Strings paths;
    std::error_code problem;
    const std::size_t prefix_size = (root / "").native().size();
    for (fs::recursive_directory_iterator entry(root, problem);
         !problem && entry != fs::recursive_directory_iterator(); entry.increment(problem)) {
        if (is_file(entry->path())) {
            paths.push_back(entry->path().native().substr(prefix_size));
        }
    }
    throw_if(problem, "list", root);
    std::sort(paths.begin(), paths.end());
    return paths;
}

bool is_safe_relative_path(std::string_view path) {
    const auto is_forbidden = [](unsigned char letter) {
        return letter < 0x20 || letter == 0x7f || letter == '\\';
    };
    if (path.size() > max_relative_path_bytes) {
        return false;
    }
    const Strings parts = split(path, '/');
    return std::ranges::none_of(path, is_forbidden) && !contains(parts, "") &&
           !contains(parts, ".") && !contains(parts, "..");
}

void require_safe_relative_path(std::string_view path, std::string_view origin) {
    if (path.size() > max_relative_path_bytes) {
        throw Error(Errc::invalid_input,
                    fmt::format("{}: refusing the path `{:.80}...`, which is longer than {} bytes",
                                origin, path, max_relative_path_bytes));
    }
    if (!is_safe_relative_path(path)) {
        throw Error(Errc::invalid_input, fmt::format("{}: refusing the path `{}`", origin, path))
            .with_note(
                "a path must be relative, with no `..`, `.`, empty part, backslash or control "
                "character");
    }
}

}  // namespace khub
