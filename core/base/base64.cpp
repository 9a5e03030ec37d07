#include <openssl/evp.h>

#include <algorithm>
#include <climits>

#include "base/encoding.hpp"

namespace khub {
namespace {}  // namespace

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
    // OpenSSL skips outer white space, takes `=` anywhere, and counts padding as data.
    const std::size_t padding = text.ends_with("==") ? 2 : text.ends_with('=') ? 1 : 0;
    const std::string_view digits = text.substr(0, text.size() - padding);
    const auto is_digit = [](char c) {
        return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
               c == '+' || c == '/';
    };
    if (text.size() % 4 != 0 || text.size() > INT_MAX ||
        !std::all_of(digits.begin(), digits.end(), is_digit)) {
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
