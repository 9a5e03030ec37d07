#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/files.hpp"
#include "common/byte_source.hpp"
#include "common/units.hpp"

namespace khub::registry {

/// Keys are `blobs/XX/SHA256` for files, `zstd-1/XX/SHA256` for their compressed copies, and
/// `parts/UPLOAD-N` for the parts of unfinished uploads.
inline constexpr std::string_view blobs_prefix = "blobs/";
inline constexpr std::string_view compressed_prefix = "zstd-1/";
inline constexpr std::string_view parts_prefix = "parts/";

inline std::string blob_key(const std::string& sha256) {
    return std::string(blobs_prefix) + sha256.substr(0, 2) + '/' + sha256;
}

/// `sha256` is the hash of the uncompressed file. An empty copy marks a file that hardly shrinks.
inline std::string compressed_key(const std::string& sha256) {
    return std::string(compressed_prefix) + sha256.substr(0, 2) + '/' + sha256;
}

struct BlobInfo {
    std::string key;
    std::uint64_t size = 0;
    Timestamp modified_at = 0;
};

/// Where files' bytes are kept. Any thread may use it.
class BlobStore {
public:
    virtual ~BlobStore() = default;

    /// Stores the file, and may move it away. Readers never see partial content under the key, and
    /// the content is durable when this returns.
    virtual void put(const std::string& key, const fs::path& file) = 0;
    /// Throws if the key is absent.
    virtual std::unique_ptr<ByteSource> open(const std::string& key, Slice range) = 0;
    virtual std::optional<std::uint64_t> size_of(const std::string& key) = 0;
    /// An absent key is no error.
    virtual void remove(const std::string& key) = 0;
    virtual void list(std::string_view prefix,
                      const std::function<void(const BlobInfo&)>& visit) = 0;

    /// A short-lived URL, if clients are to fetch the bytes without the registry.
    virtual std::optional<std::string> direct_url(const std::string& /*key*/) {
        return std::nullopt;
    }
    /// Aborts the store's unfinished transfers, such as S3 multipart uploads, that began before
    /// `time`.
    virtual void abandon_transfers(Timestamp /*time*/) {}

    /// The first `size` bytes, in memory.
    std::string read(const std::string& key, std::uint64_t size) {
        std::string bytes;
        open(key, {0, size})->drain([&](std::string_view piece) { bytes += piece; });
        return bytes;
    }
};

/// `root` must be on the same file system as the files passed to `put`, which renames them.
std::unique_ptr<BlobStore> open_file_blobs(const fs::path& root);
/// `url` is `s3://BUCKET[/PREFIX][?OPTIONS]`.
std::unique_ptr<BlobStore> open_s3_blobs(std::string_view url);

}  // namespace khub::registry
