#pragma once

#include "format/release.hpp"
#include "format/spec.hpp"
#include "store/store.hpp"

// Facts that a hub reported about a repository, saved in the cache for runs that contact no hub.

namespace khub {

/// Saves advisories that came from `endpoint`, which is empty for a bundle. Only a hub that the
/// cached builds came from can withdraw a saved yank.
void keep_advisories(const Store& store, const RepoId& repo, Advisories advisories,
                     const std::string& endpoint);
Advisories cached_advisories(const Store& store, const RepoId& repo);
/// Warns if the cache knows of a yank of this build.
void warn_of_known_yank(const Store& store, const Release& release, const Build& build);

/// Notes whether the hub vouches for the repository's owner.
void keep_publisher_mark(const Store& store, const RepoId& repo, bool is_vouched_for);
/// False only if khub cached the repository without a hub vouching for its owner.
bool cached_publisher_mark(const Store& store, const RepoId& repo);

/// Records that redirects led from `asked` to `reached`.
void keep_redirect(const Store& store, const std::string& endpoint, const Requirement& asked,
                   const Release& reached);
/// Where this exact requirement was last redirected. With an `endpoint`, only that hub's redirects
/// count.
std::optional<Redirect> cached_redirect(const Store& store,
                                        const std::optional<std::string>& endpoint,
                                        const Requirement& asked);

}  // namespace khub
