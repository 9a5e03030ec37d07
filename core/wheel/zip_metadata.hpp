#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "http/http.hpp"

namespace khub {

inline constexpr std::size_t max_wheel_metadata_bytes = std::size_t{16} << 20;

/// The text of a wheel's `METADATA`. Throws `Errc::invalid_input` if the file is not a wheel.
std::string read_wheel_metadata(const fs::path& wheel);

/// Reads `METADATA` from a wheel of `size` bytes with at most three small calls to `read`. Returns
/// nothing if that is not enough, as for a zip64 or damaged file.
std::optional<std::string> read_wheel_metadata(std::uint64_t size,
                                               const std::function<std::string(ByteRange)>& read);

}  // namespace khub
