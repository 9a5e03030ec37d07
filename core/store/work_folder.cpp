#include "store/work_folder.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "base/encoding.hpp"

namespace khub {

ContentCheck::ContentCheck(const RepoFile& file) : file_(file), sha256_(HashKind::sha256) {
    if (!file.lfs_sha256) {
        git_ = Hasher::git_blob(file.size, git_hash_of(file.git_id));
    }
}

void ContentCheck::update(std::string_view bytes) {
    if (bytes.size() > file_.size - size_) {
        throw too_long_error(file_);
    }
    size_ += bytes.size();
    sha256_.update(bytes);
    if (git_) {
        git_->update(bytes);
    }
}

void ContentCheck::update_from(const File& source, std::uint64_t end) {
    const auto capacity = std::min<std::uint64_t>(copy_buffer_bytes, end - size_);
    const auto buffer = std::make_unique_for_overwrite<char[]>(capacity);
    while (size_ < end) {
        const std::size_t count =
            source.read_at(size_, buffer.get(), std::min<std::uint64_t>(capacity, end - size_));
        if (count == 0) {
            return;
        }
        update({buffer.get(), count});
    }
}

std::string ContentCheck::finish() {
    std::string sha256 = sha256_.finish_hex();
    const std::string id = git_ ? git_->finish_hex() : sha256;
    if (size_ != file_.size || id != file_.content_id()) {
        const char* kind = git_ ? "git blob id" : "SHA-256";
        throw Error(Errc::integrity, fmt::format("`{}` is not what was listed", file_.path))
            .with_note(
                fmt::format("expected {} bytes, {} {}", file_.size, kind, file_.content_id()))
            .with_note(fmt::format("received {} bytes, {} {}", size_, kind, id));
    }
    return sha256;
}

Error too_long_error(const RepoFile& file) {
    return {Errc::integrity,
            fmt::format("`{}` is longer than the {} bytes that were listed", file.path, file.size)};
}

std::optional<std::string> sha256_if_sound(const fs::path& path, const RepoFile& file) {
    if (!is_file(path) || access(path.c_str(), R_OK) != 0) {
        return std::nullopt;
    }
    const File source = File::open_for_reading(path);
    if (source.size() != file.size) {
        return std::nullopt;
    }
    ContentCheck check(file);
    check.update_from(source, file.size);
    try {
        return check.finish();
    } catch (const Error&) {
        return std::nullopt;
    }
}

void start_writeback([[maybe_unused]] const File& file, [[maybe_unused]] std::uint64_t offset,
                     [[maybe_unused]] std::uint64_t length) {
#ifdef SYNC_FILE_RANGE_WRITE
    sync_file_range(file.descriptor(), static_cast<off_t>(offset), static_cast<off_t>(length),
                    SYNC_FILE_RANGE_WRITE);
#endif
}

namespace {

/// The owning process locks this file and then writes a byte to it, so an empty file means "not
/// locked yet".
fs::path owner_file(const fs::path& work_folder) {
    return work_folder / "owner";
}

}  // namespace

WorkFolder::WorkFolder(RepoLayout layout)
    : layout_(std::move(layout)),
      path_(layout_.staging() / fmt::format("{}-{}", process_mark(), random_hex(4))) {
    try {
        layout_.create_in(path_ / "blobs", [this] {
            owner_ = FileLock::acquire(owner_file(path_), std::chrono::seconds(1));
            if (owner_) {
                write_file(owner_file(path_), "\n");
            }
        });
    } catch (const Error&) {
        remove();
        throw;
    }
}

WorkFolder::~WorkFolder() {
    if (!kept_) {
        remove();
    }
}

void WorkFolder::remove() {
    // Close the lock file before removing the folder: NFS keeps a deleted open file under another
    // name, which would block the removal.
    std::error_code ignored;
    fs::remove(owner_file(path_), ignored);
    owner_.reset();
    fs::remove_all(path_, ignored);
    kept_ = true;
    try {
        layout_.prune();
    } catch (const Error&) {
        // A failed prune is harmless: it leaves only empty folders behind.
    }
}

fs::path WorkFolder::blob_in(const fs::path& work_folder, const RepoFile& file) {
    return work_folder / "blobs" / file.content_id();
}

std::string WorkFolder::put(const RepoFile& file, std::string_view bytes) const {
    ContentCheck check(file);
    check.update(bytes);
    std::string sha256 = check.finish();
    const File output = File::open(blob(file), O_WRONLY | O_CREAT | O_EXCL);
    output.write(bytes);
    start_writeback(output);
    return sha256;
}

std::optional<std::string> WorkFolder::adopt(const RepoFile& file, const fs::path& source) const {
    const auto stamp = stamp_of(source);
    if (!stamp || stamp->size != file.size) {
        return std::nullopt;
    }
    // Check our own hard link or copy, because another process may remove `source` at any time.
    const fs::path target = blob(file);
    if (linkat(AT_FDCWD, source.c_str(), AT_FDCWD, target.c_str(), AT_SYMLINK_FOLLOW) != 0) {
        std::error_code ignored;
        fs::copy_file(source, target, ignored);
    }
    auto sha256 = sha256_if_sound(target, file);
    if (!sha256) {
        remove_tree(target);
    } else {
        share_new_file(target, File::open_for_reading(target).descriptor());
    }
    return sha256;
}

std::vector<fs::path> WorkFolder::others() const {
    std::vector<fs::path> folders = work_folders(layout_);
    std::erase(folders, path_);
    return folders;
}

void WorkFolder::touch() const {
    touch_file(path_);
}

std::vector<fs::path> work_folders(const RepoLayout& layout) {
    std::vector<fs::path> folders;
    for (const std::string& name : list_folder(layout.staging())) {
        folders.push_back(layout.staging() / name);
    }
    return folders;
}

bool is_work_folder_alive(const fs::path& folder) {
    const std::string mark = folder.filename();
    const auto owner = stamp_of(owner_file(folder));
    const LockState state =
        owner && owner->size > 0 ? lock_state(owner_file(folder)) : LockState::unknown;
    // On some cluster file systems locks are local to each machine, so a free lock proves the owner
    // dead only if the owner ran on this machine.
    if (state == LockState::free && is_mark_of_this_boot(mark)) {
        return false;
    }
    return state == LockState::held || may_be_running(mark, folder);
}

}  // namespace khub
