#pragma once

#include <string>
#include <vector>

#include "project/project.hpp"
#include "store/receipt.hpp"

namespace khub {

inline constexpr const char* cache_image_tag = "latest";
/// Container runtimes mount at most about 125 layers. With more kernels than this, some share a
/// layer.
inline constexpr std::size_t max_image_layers = 100;

struct CacheImage {
    std::string digest;
    /// As OCI spells them: `linux/amd64`.
    Strings platforms;
    std::vector<Receipt> builds;
};

/// Writes an OCI layout into `folder`, whose root is a cache with the builds that the project's
/// machines take. Each kernel is a layer, whose bytes depend only on its locked builds.
CacheImage export_cache_image(Services& services, const Project& project, const Lock& lock,
                              const fs::path& folder);

}  // namespace khub
