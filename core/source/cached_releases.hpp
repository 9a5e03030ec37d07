#pragma once

#include "store/installed.hpp"

namespace khub {

/// The releases in the cache that a requirement allows, the best first, with the builds that khub
/// has verified. With an `endpoint`, only builds that came from it count.
std::vector<Release> cached_releases(const Store& store, const Requirement& requirement,
                                     const std::optional<std::string>& endpoint);

}  // namespace khub
