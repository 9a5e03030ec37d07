#include "base/atomic_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "base/encoding.hpp"
#include "base/error.hpp"
#include "base/file_lock.hpp"
#include "base/parallel.hpp"
#include "base/process.hpp"

namespace khub {
namespace {

/// Removes the temporary files and folders that killed processes left in `folder`. We cannot tell
/// whether a process on another machine still runs, so its files are removed once they are old, and
/// its folders, which may be in use, are kept.
void sweep(const fs::path& folder) {
    // A large folder is listed less often, so that replacing all of its files takes linear time.
    constexpr std::size_t entries_per_sweep = 16;
    thread_local fs::path last_folder;
    thread_local std::size_t entries_listed = 0;
    if (folder == last_folder && entries_listed > entries_per_sweep) {
        entries_listed -= entries_per_sweep;
        return;
    }
    last_folder = folder;
    entries_listed = 0;
    const std::string neighbour =
        std::string(temporary_prefix) + process_mark().substr(0, process_mark().rfind('-') + 1);
    std::error_code problem;
    std::error_code ignored;
    for (fs::directory_iterator entry(folder.empty() ? "." : folder, problem), end;
         !problem && entry != end; entry.increment(problem)) {
        ++entries_listed;
        if (is_abandoned_temporary(entry->path()) &&
            (entry->path().filename().native().starts_with(neighbour) ||
             entry->is_regular_file(ignored))) {
            fs::remove_all(entry->path(), ignored);
        }
    }
}

/// The name identifies this process, so that a later `sweep` can tell whether the file is
/// abandoned.
fs::path temporary_path(const fs::path& folder) {
    sweep(folder);
    return folder / fmt::format("{}{}-{}", temporary_prefix, process_mark(), random_hex(8));
}

/// Opens an unnamed file in `folder`. Returns -1 if the system cannot create such a file, or could
/// not give it a name later.
int open_unnamed([[maybe_unused]] const fs::path& folder, [[maybe_unused]] unsigned mode) {
#ifdef O_TMPFILE
    if (path_exists("/proc/self/fd")) {
        return open(folder.empty() ? "." : folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, mode);
    }
#endif
    return -1;
}

}  // namespace

bool is_abandoned_temporary(const fs::path& path) {
    const std::string name = path.filename();
    return name.starts_with(temporary_prefix) &&
           !may_be_running(name.substr(temporary_prefix.size()), path);
}

AtomicFile::AtomicFile(fs::path destination, unsigned mode) : destination_(std::move(destination)) {
    make_folders(destination_.parent_path());
    int descriptor = open_unnamed(destination_.parent_path(), mode);
    if (descriptor < 0) {
        staged_ = temporary_path(destination_.parent_path());
        descriptor = open(staged_.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        named_ = descriptor >= 0;
    }
    if (descriptor < 0) {
        throw os_error("write", destination_.native(), errno);
    }
    file_ = File(descriptor, destination_);
    share_new_file(destination_, descriptor, mode);
}

AtomicFile::~AtomicFile() {
    if (named_) {
        unlink(staged_.c_str());
    }
}

void AtomicFile::commit() {
    file_.sync();
    const auto link_as = [this](const fs::path& name) {
        const std::string self = fmt::format("/proc/self/fd/{}", file_.descriptor());
        return linkat(AT_FDCWD, self.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0;
    };
    // `linkat` cannot replace an existing file. In that case, make the hard link under a temporary
    // name and rename it.
    if (!named_ && !link_as(destination_)) {
        if (errno == EEXIST) {
            staged_ = temporary_path(destination_.parent_path());
            named_ = link_as(staged_);
        }
        if (!named_) {
            throw os_error("write", destination_.native(), errno);
        }
    }
    if (named_) {
        rename_path(staged_, destination_);
        named_ = false;
    }
    sync_folder(destination_.parent_path());
}

void sync_together(const std::vector<fs::path>& paths) {
    // Concurrent syncs share one journal commit and one flush of the disk's cache. `syncfs` would
    // be a single call, but it also waits for everything that other programs have written.
    constexpr std::size_t syncing_threads = 8;
    parallel_for(paths.size(), syncing_threads,
                 [&](std::size_t index) { File::open_for_reading(paths[index]).sync(); });
}

void replace_file(const fs::path& path, std::string_view bytes, unsigned mode) {
    const auto stamp = stamp_of(path);
    if (stamp && stamp->size == bytes.size() && access(path.c_str(), R_OK) == 0 &&
        read_file_if_exists(path, bytes.size() + max_read_bytes) == bytes) {
        return;
    }
    AtomicFile file(path, mode);
    file.write(bytes);
    file.commit();
}

TempDir::TempDir() : TempDir(get_nonempty_variable("TMPDIR").value_or("/tmp")) {
    chmod(path_.c_str(), S_IRWXU);
}

TempDir::TempDir(const fs::path& parent) : path_(temporary_path(parent)) {
    make_folders(parent);
    // The umask decides the mode, since this folder may be renamed into a shared place.
    if (mkdir(path_.c_str(), 0777) != 0) {
        throw os_error("write in", parent.native(), errno);
    }
    share_new_file(path_, File(open(path_.c_str(), O_RDONLY | O_CLOEXEC)).descriptor(), 0777);
}

TempDir::~TempDir() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
}

fs::path TempDir::write(const fs::path& relative, std::string_view bytes) const {
    write_file(path_ / relative, bytes);
    return path_ / relative;
}

}  // namespace khub
