#pragma once

#include <optional>
#include <string>

#include "base/error.hpp"
#include "binary/root.hpp"

namespace khub {

/// Limits on the members of a `docker save` archive or OCI layout, and on the manifests followed.
inline constexpr std::size_t max_image_blobs = 10'000;
inline constexpr std::size_t max_image_manifests = 100;
inline constexpr std::size_t max_image_document_bytes = std::size_t{4} << 20;

/// Whether a folder is an OCI layout, or an unpacked `docker save` archive.
bool is_image_folder(const fs::path& folder);

/// Unpacks an image folder, or a tar file of an image or a root file system, below `scratch`. The
/// result has the image's `Env`. If there are several images, it takes the first for `machine`,
/// else the first of all. `name` is for messages. Throws `Errc::invalid_input`.
Root unpack_image(const fs::path& path, const std::string& name, const std::string& machine,
                  const fs::path& scratch, Reporter& reporter);

}  // namespace khub
