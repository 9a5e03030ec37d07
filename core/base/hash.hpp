#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace khub {

enum class HashKind { sha1, sha256, sha512 };

class Hasher {
public:
    explicit Hasher(HashKind kind);

    /// A hasher that gives a git blob id once it has been fed the blob's `size` bytes.
    static Hasher git_blob(std::uint64_t size, HashKind kind = HashKind::sha1);

    Hasher& update(std::string_view bytes);
    Hasher& update_from_file(const std::filesystem::path& path);

    /// The raw digest. The hasher cannot be used afterwards.
    std::string finish();
    std::string finish_hex();

private:
    std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

std::string sha256_hex(std::string_view bytes);
std::string git_blob_id(std::string_view bytes, HashKind kind = HashKind::sha1);

/// The id of a commit or a blob: 40 lower-case hex digits, or 64 in git's SHA-256 format.
bool is_git_id(std::string_view text);
/// The hash algorithm of the git repository that this id comes from.
HashKind git_hash_of(std::string_view id);

}  // namespace khub
