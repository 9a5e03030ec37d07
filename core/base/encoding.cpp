#include "base/encoding.hpp"

#include <fmt/format.h>
#include <unistd.h>
#if __has_include(<sys/random.h>)
#include <sys/random.h>
#endif

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cstring>

#include "base/error.hpp"

namespace khub {

namespace {

constexpr std::string_view hex_digits = "0123456789abcdef";

int hex_value(char digit) {
    const auto at =
        hex_digits.find(digit >= 'A' && digit <= 'F' ? static_cast<char>(digit | 0x20) : digit);
    return at == std::string_view::npos ? -1 : static_cast<int>(at);
}

}  // namespace

std::string to_hex(std::string_view bytes) {
    std::string text;
    text.reserve(bytes.size() * 2);
    for (const char byte : bytes) {
        text += hex_digits[(byte >> 4) & 15];
        text += hex_digits[byte & 15];
    }
    return text;
}

std::optional<std::string> from_hex(std::string_view text) {
    if (text.size() % 2 != 0) {
        return std::nullopt;
    }
    std::string bytes;
    for (std::size_t at = 0; at < text.size(); at += 2) {
        const int high = hex_value(text[at]);
        const int low = hex_value(text[at + 1]);
        if (high < 0 || low < 0) {
            return std::nullopt;
        }
        bytes += static_cast<char>(high << 4 | low);
    }
    return bytes;
}

bool is_hex(std::string_view text, std::size_t length) {
    return text.size() == length && std::ranges::all_of(text, [](char digit) {
               return (digit >= '0' && digit <= '9') || (digit >= 'a' && digit <= 'f');
           });
}

std::string percent_encode(std::string_view text, std::string_view keep) {
    constexpr std::string_view unreserved =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~";
    std::string encoded;
    for (const char letter : text) {
        if (unreserved.find(letter) != std::string_view::npos ||
            keep.find(letter) != std::string_view::npos) {
            encoded += letter;
        } else {
            encoded += fmt::format("%{:02X}", static_cast<unsigned char>(letter));
        }
    }
    return encoded;
}

std::optional<std::string> percent_decode(std::string_view text) {
    std::string decoded;
    for (std::size_t at = 0; at < text.size(); ++at) {
        if (text[at] != '%') {
            decoded += text[at];
            continue;
        }
        const auto byte = from_hex(text.substr(at + 1, 2));
        if (!byte || byte->empty()) {
            return std::nullopt;
        }
        decoded += *byte;
        at += 2;
    }
    return decoded;
}

std::optional<Utf8Character> first_character(std::string_view text) {
    const auto first = static_cast<unsigned char>(text.at(0));
    if (first < 0x80) {
        return Utf8Character{first, 1};
    }
    const std::size_t length = first >= 0xf0 ? 4 : first >= 0xe0 ? 3 : 2;
    if (first < 0xc2 || first > 0xf4 || text.size() < length) {
        return std::nullopt;
    }
    char32_t point = first & (0xffU >> (length + 1));
    for (const char byte : text.substr(1, length - 1)) {
        if ((byte & 0xc0) != 0x80) {
            return std::nullopt;
        }
        point = point << 6 | (byte & 0x3f);
    }
    constexpr std::array<char32_t, 5> lowest = {0, 0, 0x80, 0x800, 0x10000};
    if (point < lowest[length] || point > 0x10ffff || (point >= 0xd800 && point <= 0xdfff)) {
        return std::nullopt;
    }
    return Utf8Character{point, length};
}

bool is_utf8(std::string_view text) {
    while (!text.empty()) {
        const auto character = first_character(text);
        if (!character) {
            return false;
        }
        text.remove_prefix(character->length);
    }
    return true;
}

std::string random_hex(std::size_t bytes) {
    constexpr std::size_t most_per_call = 256;
    std::string random(bytes, '\0');
    for (std::size_t at = 0; at < bytes; at += most_per_call) {
        if (getentropy(random.data() + at, std::min(most_per_call, bytes - at)) != 0) {
            throw os_error("read", "the system's random numbers", errno);
        }
    }
    return to_hex(random);
}

namespace {

// MurmurHash64A.
constexpr std::uint64_t multiplier = 0xc6a4a7935bd1e995;
constexpr std::uint64_t seed = 0xc70f6907;

std::uint64_t fold(std::uint64_t word) {
    return word ^ (word >> 47U);
}

std::uint64_t load(const char* bytes, std::size_t count) {
    static_assert(std::endian::native == std::endian::little);
    std::uint64_t word = 0;
    std::memcpy(&word, bytes, count);
    return word;
}

}  // namespace

std::uint64_t quick_hash(std::string_view bytes) {
    std::uint64_t hash = seed ^ (bytes.size() * multiplier);
    for (; bytes.size() >= sizeof hash; bytes.remove_prefix(sizeof hash)) {
        const std::uint64_t word = load(bytes.data(), sizeof hash);
        hash = (hash ^ (fold(word * multiplier) * multiplier)) * multiplier;
    }
    if (!bytes.empty()) {
        hash = (hash ^ load(bytes.data(), bytes.size())) * multiplier;
    }
    return fold(fold(hash) * multiplier);
}

std::string quick_hash_hex(std::string_view bytes) {
    return fmt::format("{:016x}", quick_hash(bytes));
}

}  // namespace khub
