#pragma once

#include "hub/hub.hpp"
#include "install/releases/releases.hpp"

namespace khub {

/// Fills in the builds of `offer.release`, whose commit is set, as far as `options` ask.
void read_builds(const Hub& hub, const ReleaseSearch::Options& options, Reporter& reporter,
                 Offer& offer);

/// The error for a repository that the hub does not show, with what it has of a similar name.
Error missing_kernel_error(Services& services, const Hub& hub, const RepoId& repo,
                           const Error& refusal);

}  // namespace khub
