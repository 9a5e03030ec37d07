#pragma once

#include <optional>
#include <string>

#include "store/staging.hpp"
#include "store/store.hpp"
#include "workflow/services.hpp"

namespace khub {

/// Checks a staged build against the hashes and the signer in `expected`, against its own digest
/// and against the trust policy. Returns it with the needs and the signer that its files give,
/// ready for `Staging::commit`. Throws `Errc::integrity` or `Errc::untrusted`.
Build verify_staged(Services& services, const Release& release, const Build& expected,
                    const StagedBuild& staged);

/// Brings one build into the store, verified but not judged, unless it is there and intact.
/// Safe to call from many threads.
Receipt fetch_build(Services& services, const std::optional<std::string>& hub_name,
                    const Release& release, const Build& build, const BuildUse& use);

}  // namespace khub
