#include "base/hash.hpp"

#include <fmt/format.h>
#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <climits>

#include "base/encoding.hpp"
#include "base/error.hpp"
#include "base/files.hpp"

namespace khub {
namespace {

void require(bool succeeded) {
    if (!succeeded) {
        throw Error(Errc::failure, "OpenSSL cannot compute a hash");
    }
}

}  // namespace

Hasher::Hasher(HashKind kind) : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
    const EVP_MD* algorithm = kind == HashKind::sha1     ? EVP_sha1()
                              : kind == HashKind::sha256 ? EVP_sha256()
                                                         : EVP_sha512();
    require(context_ && EVP_DigestInit_ex(context_.get(), algorithm, nullptr) == 1);
}

Hasher Hasher::git_blob(std::uint64_t size, HashKind kind) {
    Hasher hasher(kind);
    hasher.update(fmt::format("blob {}{}", size, '\0'));
    return hasher;
}

Hasher& Hasher::update(std::string_view bytes) {
    require(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) == 1);
    return *this;
}

Hasher& Hasher::update_from_file(const fs::path& path) {
    const File file = File::open_for_reading(path);
    std::string buffer(std::size_t{128} << 10, '\0');
    while (const std::size_t count = file.read(buffer.data(), buffer.size())) {
        update({buffer.data(), count});
    }
    return *this;
}

std::string Hasher::finish() {
    std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
    unsigned size = 0;
    require(EVP_DigestFinal_ex(context_.get(), digest.data(), &size) == 1);
    return {digest.begin(), digest.begin() + size};
}

std::string Hasher::finish_hex() {
    return to_hex(finish());
}

std::string sha256_hex(std::string_view bytes) {
    return Hasher(HashKind::sha256).update(bytes).finish_hex();
}

std::string git_blob_id(std::string_view bytes, HashKind kind) {
    return Hasher::git_blob(bytes.size(), kind).update(bytes).finish_hex();
}

bool is_git_id(std::string_view text) {
    return is_hex(text, 40) || is_hex(text, 64);
}

HashKind git_hash_of(std::string_view id) {
    return id.size() == 64 ? HashKind::sha256 : HashKind::sha1;
}

std::string to_base64(std::string_view bytes) {
    constexpr std::size_t block = std::size_t{3} << 20;
    std::string text((bytes.size() + 2) / 3 * 4, '\0');
    for (std::size_t at = 0; at < bytes.size(); at += block) {
        EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data() + at / 3 * 4),
                        reinterpret_cast<const unsigned char*>(bytes.data() + at),
                        static_cast<int>(std::min(block, bytes.size() - at)));
    }
    return text;
}

std::optional<std::string> from_base64(std::string_view text) {
    // Validate the text first: OpenSSL skips outer white space, accepts `=` anywhere, and counts
    // padding as data.
    const std::size_t padding = text.ends_with("==") ? 2 : text.ends_with('=') ? 1 : 0;
    const std::string_view digits = text.substr(0, text.size() - padding);
    const auto is_digit = [](char c) {
        return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
               c == '+' || c == '/';
    };
    if (text.size() % 4 != 0 || text.size() > INT_MAX || !std::ranges::all_of(digits, is_digit)) {
        return std::nullopt;
    }
    std::string bytes(text.size() / 4 * 3, '\0');
    if (!text.empty() && EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                                         reinterpret_cast<const unsigned char*>(text.data()),
                                         static_cast<int>(text.size())) < 0) {
        return std::nullopt;
    }
    bytes.erase(digits.size() * 3 / 4);
    return bytes;
}

}  // namespace khub
