#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/files.hpp"
#include "format/release.hpp"
#include "http/http.hpp"

namespace khub {

/// Content for a path in a repository, which lies on disk or in memory.
class UploadFile {
public:
    /// Reads the whole file, to hash it.
    static UploadFile from_disk(std::string path, const fs::path& file);
    static UploadFile from_bytes(std::string path, std::string bytes);

    /// From the repository's root.
    [[nodiscard]] const std::string& path() const { return path_; }
    [[nodiscard]] std::uint64_t size() const { return size_; }
    [[nodiscard]] const std::string& sha256() const { return sha256_; }

    /// Whether a hub's file has this content.
    [[nodiscard]] bool is_same_as(const RepoFile& listed) const;
    /// The first bytes, from which a hub tells text from binaries.
    [[nodiscard]] std::string sample() const;
    /// Throws `Errc::integrity` if the file has changed since it was hashed.
    [[nodiscard]] std::string read() const;
    /// Makes a part of the content the request's body.
    void send_with(HttpRequest& request, ByteRange range) const;

private:
    std::string path_;
    fs::path file_;
    std::optional<std::string> bytes_;
    std::uint64_t size_ = 0;
    std::string sha256_;
};

}  // namespace khub
