#include "store/work_folder.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>

#include "base/encoding.hpp"
#include "base/liveness.hpp"
#include "store/content.hpp"

namespace khub {
namespace {

/// Locked by the owner, who then puts a byte in it to show that it has been.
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
    // First, since NFS keeps an open file, and so its folder, under another name.
    std::error_code ignored;
    fs::remove(owner_file(path_), ignored);
    owner_.reset();
    fs::remove_all(path_, ignored);
    kept_ = true;
    try {
        layout_.prune();
    } catch (const Error&) {
        // Only empty folders stay behind.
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
    // What is checked is our own link or copy, which no removal elsewhere can take away.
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
    // Some cluster file systems keep locks within each machine, so a free one says nothing of
    // others.
    if (state == LockState::free && is_mark_of_this_boot(mark)) {
        return false;
    }
    return state == LockState::held || may_be_running(mark, folder);
}

}  // namespace khub
