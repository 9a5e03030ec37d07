#include "storage/staging.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <chrono>
#include <utility>

#include "base/encoding.hpp"

namespace khub::registry {

using namespace std::chrono_literals;

StagingFolder::StagingFolder(const fs::path& parent) : path_(parent / random_hex(8)) {
    make_folders(parent);
    // Keeps a sweep from meeting a folder whose owner has not locked it yet.
    const auto turn = FileLock::acquire(parent / "lock", 60s);
    if (turn) {
        for (const auto& name : list_folder(parent)) {
            if (is_hex(name, 16) && FileLock::acquire(parent / name / "lock", 0s)) {
                remove_tree(parent / name);
            }
        }
    }
    make_folders(path_);
    in_use_ = FileLock::acquire(path_ / "lock", 0s);
}

StagingFolder::~StagingFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
}

StagedFile::StagedFile(const fs::path& folder)
    : path_(folder / random_hex(12)),
      file_(File::open(path_, O_WRONLY | O_CREAT | O_EXCL, 0600)),
      hasher_(HashKind::sha256) {}

StagedFile::StagedFile(StagedFile&& other) noexcept
    : path_(std::exchange(other.path_, {})),
      file_(std::move(other.file_)),
      hasher_(std::move(other.hasher_)),
      size_(other.size_),
      sha256_(std::move(other.sha256_)) {}

StagedFile::~StagedFile() {
    if (!path_.empty()) {
        ::unlink(path_.c_str());
    }
}

void StagedFile::write(std::string_view bytes) {
    file_.write(bytes);
    hasher_->update(bytes);
    size_ += bytes.size();
}

void StagedFile::finish() {
    sha256_ = hasher_->finish_hex();
    hasher_.reset();
    file_.close();
}

std::string StagedFile::compute_git_id() const {
    return Hasher::git_blob(size_).update_from_file(path_).finish_hex();
}

}  // namespace khub::registry
