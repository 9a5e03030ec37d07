#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace khub {

/// For naming a record or noticing a change; an attacker can make it collide.
///
/// Its values are stored, so they never change: unlike `std::hash`, it is the same with every
/// toolchain. Unlike SHA-256, it does not start OpenSSL, which a run with nothing to do must avoid.
std::uint64_t quick_hash(std::string_view bytes);

/// As 16 hex digits.
std::string quick_hash_hex(std::string_view bytes);

}  // namespace khub
