#pragma once

#include <future>
#include "format/advisories.hpp"
#include "install/services.hpp"

namespace khub {

/// Asks for a repository's advisories. If they cannot be read, those in the store stand in.
std::future<Advisories> request_advisories(const Hub& hub, const Store& store, const RepoId& repo);
/// A repository's advisories from the hub, which are then kept in the cache.
Advisories fetch_advisories(Services& services, const RepoId& repo,
                            const std::optional<std::string>& hub_name);
/// Keeps them in the cache, for runs that ask no hub.
void keep_advisories(const Store& store, const RepoId& repo, const Advisories& advisories);
/// The ones that were last kept, with no request.
Advisories cached_advisories(const Store& store, const RepoId& repo);

/// Keeps what `request_advisories` brought. A locked build installs whatever they say, so a hub
/// that does not give them is only a warning.
void keep_advisories_if_given(const Store& store, const RepoId& repo,
                              std::future<Advisories> answer);

/// Warns if the cache knows of a yank of this build.
void warn_of_known_yank(const Store& store, const Release& release, const Build& build);

}  // namespace khub
