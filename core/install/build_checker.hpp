#pragma once

#include "environment/link.hpp"
#include "install/this_machine.hpp"
#include "source/planner.hpp"

namespace khub {

struct InstallOptions {
    /// `cache` or `copy`; without it, `KHUB_LINK_MODE`, else `cache`.
    std::optional<std::string> link_mode;
    bool no_link = false;
    /// Links into an environment that is neither virtual nor conda's.
    bool system = false;
    bool no_link_check = false;
    /// Runs pip or uv for missing `python-depends`.
    bool with_deps = false;

    /// `link_mode`, else the variable.
    [[nodiscard]] std::optional<std::string> link_mode_asked_for() const;
    /// Throws `Errc::usage` for an unknown mode, or for copies although there is a
    /// `no_link_reason`.
    void require_usable(const std::string& no_link_reason) const;
    /// Why nothing is linked into the destination's environment, as a clause; empty if it is.
    [[nodiscard]] std::string no_link_reason(const Destination& destination) const;
    /// The environment that gets links; nullptr if none does.
    [[nodiscard]] const PythonEnvironment* linked_python(const Destination& destination) const;
};

struct BuildCheckOptions {
    InstallOptions install;
    /// What keeps fetched builds from `gc`; by default their links, else their refs.
    std::optional<BuildUse> use;
    /// For builds that are wanted for `any_machine`.
    Effort any_machine_effort = Effort::portable;
};

/// A planner for these destinations, with this user's plugins and trust policy. It finds each build
/// in a link, the store or its source, verifies it, and examines it for the destination.
Planner make_planner(Services& services, std::vector<Destination> destinations,
                     BuildCheckOptions options = {});

/// For `Link::fingerprint`: a link with another one is examined again.
std::string check_fingerprint(const PythonEnvironment* python, const fs::path& final_place,
                              bool checks_import);

/// The names of a build of `repo` that the builds of other kernels' links take too.
Judgement judge_beside(const Namespaces& namespaces, const RepoId& repo,
                       const std::vector<Link>& links);

/// For `Link::details`: what a later check reads back.
Value link_details(const Finding& finding);

/// Whether the release was reached by a name, which the cache then keeps under `refs/`.
bool has_ref(const Release& release);
/// What keeps a build that has no link from `gc`.
BuildUse direct_use(const Store& store, const Release& release);

}  // namespace khub
