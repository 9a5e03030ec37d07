#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace khub::registry {

/// Milliseconds since 1970, which is how the database keeps times.
using Timestamp = std::int64_t;

Timestamp now();
/// `2026-03-01T09:30:00.000Z`, the only form that every client reads.
std::string format_time(Timestamp time);

/// `90s`, `5m`, `12h`, `30d`, or bare seconds. Throws `Errc::usage`.
std::chrono::milliseconds parse_duration(std::string_view text);
/// `64KiB`, `8MiB`, `2GiB`, or bare bytes. Throws `Errc::usage`.
std::uint64_t parse_size(std::string_view text);

}  // namespace khub::registry
