#pragma once

#include <vector>

#include "scan/archive_stream.hpp"

namespace khub {

inline constexpr std::size_t max_image_layers = 500;
/// What lies deeper in an image is left out.
inline constexpr std::size_t max_image_depth = 200;

/// A member's path without `.`, `..` and empty parts, as if the archive's top were `/`.
std::string clean_member_path(std::string_view path);

/// Applies an image's layers, lowest first, and returns the folder below `scratch` that holds the
/// result. Only the files that a scan may read are written, and every link in it leads to a place
/// in it. `name` is the image's, for messages.
fs::path unpack_layers(const std::vector<Extent>& layers, const std::string& name,
                       const fs::path& scratch, Reporter& reporter);

}  // namespace khub
