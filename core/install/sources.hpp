#pragma once

#include <optional>
#include <string>

#include "install/chooser.hpp"
#include "store/installed.hpp"

namespace khub {

/// One kernel to install, and where it comes from: exactly one of the first three is set.
struct Wanted {
    std::optional<Requirement> requirement;
    const Release* pinned = nullptr;
    std::optional<fs::path> folder;

    std::optional<std::string> hub_name;
    /// For `Link::names`; redirects add to it.
    Strings names;
    bool direct = true;
    bool alias = false;
    /// Whether an installation that satisfies the requirement is kept.
    bool may_keep = true;
    /// Whether a build in the cache counts as such an installation, although it has no link.
    bool cache_satisfies = false;
    /// Without it, the link or the ref keeps the build from `gc`.
    std::optional<BuildUse> use;
};

/// Gets the wanted kernel's best build into the store. Throws if none fits, with the ways on.
ChosenBuild obtain(Services& services, const BuildChooser& chooser, const Machine& machine,
                   Wanted& wanted);

/// Whether the release was reached by a name, which the cache then keeps under `refs/`.
bool has_ref(const Release& release);
/// What keeps a build that has no link from `gc`.
BuildUse direct_use(const Store& store, const Release& release);

struct LocalBuilds;
/// A folder's builds as a release with no commit, for ranking.
Release local_release(const LocalBuilds& local, const fs::path& folder);
/// The id under which the builds of a folder are installed.
RepoId local_repo_id(const fs::path& folder);

}  // namespace khub
