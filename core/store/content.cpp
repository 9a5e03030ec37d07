#include "store/content.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <memory>

namespace khub {

ContentCheck::ContentCheck(const RepoFile& file) : file_(file), sha256_(HashKind::sha256) {
    if (!file.lfs_sha256) {
        git_ = Hasher::git_blob(file.size);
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

}  // namespace khub
