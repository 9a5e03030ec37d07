#pragma once

#include <cstdint>
#include <string_view>

#include "common/byte_source.hpp"

namespace khub::registry {

/// How to answer a `Range` header.
struct RangeAnswer {
    /// 200 for the whole, 206 for a part, 416 for nothing.
    int status = 200;
    /// Always within the file.
    Slice slice;
    friend bool operator==(const RangeAnswer&, const RangeAnswer&) = default;
};

/// Serves one range of a file of `size` bytes. A header that is empty, malformed or asks for
/// several ranges gets the whole file, as RFC 9110 allows.
RangeAnswer read_range(std::string_view header, std::uint64_t size);

}  // namespace khub::registry
