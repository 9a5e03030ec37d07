#pragma once

#include <string>
#include <string_view>

namespace khub::registry {

/// The raw HMAC-SHA-256.
std::string hmac_sha256(std::string_view key, std::string_view message);

/// Compares in constant time, so that timing does not reveal where the secrets differ.
bool same_secret(std::string_view left, std::string_view right);

}  // namespace khub::registry
