#pragma once

#include <vector>

#include "scan/archive_stream.hpp"

namespace khub {

inline constexpr std::size_t max_image_layers = 500;
/// Files nested deeper than this in an image are left out.
inline constexpr std::size_t max_image_depth = 200;

/// A member's path without `.`, `..` and empty parts, as if the archive's top were `/`.
std::string clean_member_path(std::string_view path);

/// Applies an image's layers, lowest first, and returns the resulting folder below `scratch`. Only
/// files that a scan might read are written, and no symlink leads out of the folder. `name` names
/// the image in messages.
fs::path unpack_layers(const std::vector<Extent>& layers, const std::string& name,
                       const fs::path& scratch, Reporter& reporter);

}  // namespace khub
