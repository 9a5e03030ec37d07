#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "http/http.hpp"

namespace khub {

inline constexpr std::size_t max_wheel_metadata_bytes = std::size_t{16} << 20;

/// The text of a wheel's `METADATA`. Throws `Errc::invalid_input` for a file that is no wheel.
std::string read_wheel_metadata(const fs::path& wheel);

/// The same for a wheel of `size` bytes, of which `read` is asked for at most three small parts.
/// Nothing if those do not give it, as for a zip64 file or a damaged one.
std::optional<std::string> read_wheel_metadata(std::uint64_t size,
                                               const std::function<std::string(ByteRange)>& read);

}  // namespace khub
