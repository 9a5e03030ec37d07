#pragma once

#include <string>
#include <string_view>

namespace khub::registry {

/// The raw HMAC-SHA-256.
std::string hmac_sha256(std::string_view key, std::string_view message);

/// Compares in a time that does not tell where the two differ.
bool same_secret(std::string_view left, std::string_view right);

}  // namespace khub::registry
