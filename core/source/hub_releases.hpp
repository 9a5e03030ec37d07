#pragma once

#include <functional>

#include "hub/hub.hpp"
#include "source/services.hpp"
#include "source/source.hpp"

namespace khub {

/// Fills in the builds of `known.release`, whose commit is set. If one is to be fetched,
/// `on_likely` is told the best by name while the metadata is still on its way.
void read_builds(Services& services, const Hub& hub, const Advisories& advisories,
                 const Reading& reading, const std::function<void(const std::string&)>& on_likely,
                 KnownRelease& known);

/// The error for a repository that the hub does not show, with what it has of a similar name.
Error missing_kernel_error(Services& services, const Hub& hub, const RepoId& repo,
                           const Error& refusal);

}  // namespace khub
