#pragma once

#include <future>

#include "hub/hub.hpp"
#include "workflow/releases.hpp"

namespace khub {

/// Fills in the builds of `offer.release`, whose commit is set, as far as `options` ask.
void read_builds(const Hub& hub, const ReleaseSearch::Options& options, Reporter& reporter,
                 Offer& offer);

/// Asks for a repository's advisories. If they cannot be read, those in the store stand in.
std::future<Advisories> request_advisories(const Hub& hub, const Store& store, const RepoId& repo);

/// The error for a repository that the hub does not show, with what it has of a similar name.
Error missing_kernel_error(Services& services, const Hub& hub, const RepoId& repo,
                           const Error& refusal);

/// Keeps what `request_advisories` brought. A locked build installs whatever they say, so a hub
/// that does not give them is only a warning.
void keep_advisories_if_given(const Store& store, const RepoId& repo,
                              std::future<Advisories> answer);

/// Warns if the cache knows of a yank of this build.
void warn_of_known_yank(const Store& store, const Release& release, const Build& build);

}  // namespace khub
