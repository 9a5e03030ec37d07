#pragma once

#include <optional>
#include <string>

#include "format/release.hpp"
#include "store/store.hpp"

namespace khub {

/// Notes beside a release that redirects led to it, so that asking again needs no hub.
void remember_redirect(const Store& store, const std::string& endpoint, const Requirement& asked,
                       const Release& reached);

/// Where this very requirement last led. With an `endpoint`, only that hub's redirects count.
std::optional<Requirement> recall_redirect(const Store& store,
                                           const std::optional<std::string>& endpoint,
                                           const Requirement& asked);

}  // namespace khub
