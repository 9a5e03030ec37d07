#pragma once

#include "format/release.hpp"
#include "format/spec.hpp"
#include "store/store.hpp"

// What a hub said of a repository, kept beside it in the cache for runs that ask no hub.

namespace khub {

/// `endpoint` gave them; it is empty for a bundle. Only a hub that the cached builds came from can
/// take a yank back.
void keep_advisories(const Store& store, const RepoId& repo, Advisories advisories,
                     const std::string& endpoint);
Advisories cached_advisories(const Store& store, const RepoId& repo);
/// Warns if the cache knows of a yank of this build.
void warn_of_known_yank(const Store& store, const Release& release, const Build& build);

/// Notes whether the hub vouches for the repository's owner.
void keep_publisher_mark(const Store& store, const RepoId& repo, bool is_vouched_for);
/// False only if khub cached the repository without a hub vouching for its owner.
bool cached_publisher_mark(const Store& store, const RepoId& repo);

/// Notes beside a release that redirects led to it.
void keep_redirect(const Store& store, const std::string& endpoint, const Requirement& asked,
                   const Release& reached);
/// Where this very requirement last led. With an `endpoint`, only that hub's redirects count.
std::optional<Redirect> cached_redirect(const Store& store,
                                        const std::optional<std::string>& endpoint,
                                        const Requirement& asked);

}  // namespace khub
