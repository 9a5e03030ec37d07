#pragma once

#include <optional>
#include <string>
#include <vector>

#include "environment/link_lookup.hpp"
#include "store/store.hpp"

namespace khub {

/// The owner in the ids of builds that were installed from a folder.
inline constexpr std::string_view local_owner = "local";

/// The releases in the cache that a requirement allows, the best first, with the builds that khub
/// has verified. With an `endpoint`, only builds that came from it count.
std::vector<Release> cached_releases(const Store& store, const Requirement& requirement,
                                     const std::optional<std::string>& endpoint);

BuildKey key_of(const LinkedBuild& build);
/// A link names its build's folder, so its store is known even under another `--cache`.
Store store_of(const LinkedBuild& build, Reporter& reporter);

}  // namespace khub
