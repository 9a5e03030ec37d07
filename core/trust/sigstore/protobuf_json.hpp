#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/value.hpp"

// Sigstore's files are protobuf messages written as JSON, where an empty or zero member may be left
// out. These throw `Errc::invalid_input`.

namespace khub::sigstore {

/// Decodes a member in base64.
std::string read_bytes(const Value& value);
std::string read_bytes(const Value& object, std::string_view key);

/// A count or an index, which protobuf writes as a decimal string.
std::uint64_t read_unsigned(const Value& object, std::string_view key);

/// An RFC 3339 time, in milliseconds since 1970.
std::int64_t read_time(const Value& value);

}  // namespace khub::sigstore
