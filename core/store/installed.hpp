#pragma once

#include <optional>
#include <string>
#include <vector>

#include "environment/link_lookup.hpp"
#include "store/store.hpp"

namespace khub {

/// The owner in the ids of builds that were installed from a folder.
inline constexpr std::string_view local_owner = "local";

BuildKey key_of(const LinkedBuild& build);
/// A link names its build's folder, so its store is known even under another `--cache`.
Store store_of(const LinkedBuild& build, Reporter& reporter);

}  // namespace khub
