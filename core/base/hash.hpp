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

    /// Primed to give the git blob id of the `size` bytes that follow.
    static Hasher git_blob(std::uint64_t size);

    Hasher& update(std::string_view bytes);
    Hasher& update_from_file(const std::filesystem::path& path);

    /// The raw digest. The hasher is spent afterwards.
    std::string finish();
    std::string finish_hex();

private:
    std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

std::string sha256_hex(std::string_view bytes);
std::string git_blob_id(std::string_view bytes);

}  // namespace khub
