#include "hub/upload_file.hpp"

#include <fmt/format.h>

#include "base/hash.hpp"

namespace khub {
namespace {

constexpr std::size_t sample_bytes = 512;

}  // namespace

UploadFile UploadFile::from_disk(std::string path, const fs::path& file) {
    UploadFile upload;
    upload.path_ = std::move(path);
    upload.file_ = file;
    upload.size_ = File::open_for_reading(file).size();
    upload.sha256_ = Hasher(HashKind::sha256).update_from_file(file).finish_hex();
    return upload;
}

UploadFile UploadFile::from_bytes(std::string path, std::string bytes) {
    UploadFile upload;
    upload.path_ = std::move(path);
    upload.size_ = bytes.size();
    upload.sha256_ = sha256_hex(bytes);
    upload.bytes_ = std::move(bytes);
    return upload;
}

bool UploadFile::is_same_as(const RepoFile& listed) const {
    if (listed.size != size_) {
        return false;
    }
    if (listed.lfs_sha256) {
        return *listed.lfs_sha256 == sha256_;
    }
    return listed.git_id == (bytes_ ? git_blob_id(*bytes_)
                                    : Hasher::git_blob(size_).update_from_file(file_).finish_hex());
}

std::string UploadFile::sample() const {
    if (bytes_) {
        return bytes_->substr(0, sample_bytes);
    }
    std::string sample(sample_bytes, '\0');
    sample.resize(File::open_for_reading(file_).read_at(0, sample.data(), sample.size()));
    return sample;
}

std::string UploadFile::read() const {
    if (bytes_) {
        return *bytes_;
    }
    std::string bytes(size_, '\0');
    const File file = File::open_for_reading(file_);
    std::size_t done = 0;
    while (const std::size_t count = file.read(bytes.data() + done, bytes.size() - done)) {
        done += count;
    }
    if (sha256_hex(bytes) != sha256_) {
        throw Error(Errc::integrity,
                    fmt::format("`{}` changed while it was being published", file_.string()))
            .with_hint("let the build finish, and publish again");
    }
    return bytes;
}

void UploadFile::send_with(HttpRequest& request, ByteRange range) const {
    if (bytes_) {
        request.body = bytes_->substr(range.offset, range.length);
    } else {
        request.file_body = FileBody{.path = file_, .range = range};
    }
}

}  // namespace khub
