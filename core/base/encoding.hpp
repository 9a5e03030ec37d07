#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace khub {

// These functions hold raw bytes in `std::string`.

std::string to_hex(std::string_view bytes);
std::optional<std::string> from_hex(std::string_view text);
/// True for exactly `length` lower-case hex digits.
bool is_hex(std::string_view text, std::size_t length);

/// Uses the standard alphabet, with padding.
std::string to_base64(std::string_view bytes);
std::optional<std::string> from_base64(std::string_view text);

/// Escapes all but RFC 3986's unreserved characters and those in `keep`.
std::string percent_encode(std::string_view text, std::string_view keep = {});
std::optional<std::string> percent_decode(std::string_view text);

struct Utf8Character {
    char32_t point = 0;
    std::size_t length = 0;
};

/// The character that `text` starts with; nothing if those bytes are not UTF-8.
std::optional<Utf8Character> first_character(std::string_view text);
bool is_utf8(std::string_view text);

/// `2 * bytes` hex digits from the system's secure generator.
std::string random_hex(std::size_t bytes);

/// A fast hash for naming a record or noticing a change. An attacker can make it collide.
///
/// The hashes are stored on disk, so the algorithm must never change; `std::hash` differs between
/// toolchains. SHA-256 would initialize OpenSSL, which is too slow for a run with nothing to do.
std::uint64_t quick_hash(std::string_view bytes);

/// `quick_hash` as 16 hex digits.
std::string quick_hash_hex(std::string_view bytes);

}  // namespace khub
