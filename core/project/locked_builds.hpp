#pragma once

#include <vector>

#include "project/fleet.hpp"
#include "project/project.hpp"
#include "store/store.hpp"

namespace khub {

/// One build of a lock, which must outlive this.
struct LockedBuild {
    const LockedKernel* kernel = nullptr;
    const Build* build = nullptr;

    friend bool operator==(const LockedBuild&, const LockedBuild&) = default;
};

/// Every build that the trust policy does not deny.
std::vector<LockedBuild> all_builds(Services& services, const Lock& lock);

/// The builds that `sync` would choose on these machines, each once. Throws
/// `Errc::no_matching_build` if a kernel has none for a machine that gets it.
std::vector<LockedBuild> builds_for(Services& services, const Lock& lock,
                                    const std::vector<NamedMachine>& machines);

/// Brings the builds into the store, verified but not judged. Gives one receipt for each.
std::vector<Receipt> fetch_locked(Services& services, const Project& project, const Lock& lock,
                                  const std::vector<LockedBuild>& builds);

/// As `fetch_locked`, and asks for the yanks of each kernel that needed its hub. Gives the builds
/// that were not in the store before.
std::vector<LockedBuild> fetch_with_yanks(Services& services, const Project& project,
                                          const Lock& lock, const std::vector<LockedBuild>& builds);

/// What keeps the project's builds from `khub cache gc`.
BuildUse use_by(const Project& project);

}  // namespace khub
