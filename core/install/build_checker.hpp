#pragma once

#include "environment/link.hpp"
#include "install/this_machine.hpp"
#include "source/planner.hpp"

namespace khub {

struct InstallOptions {
    /// `cache` or `copy`; without it, `KHUB_LINK_MODE`, else `cache`.
    std::optional<std::string> link_mode;
    bool no_link = false;
    /// Allows linking into an environment that is neither a virtual nor a conda environment.
    bool system = false;
    bool no_link_check = false;
    /// Runs pip or uv for missing `python-depends`.
    bool with_deps = false;

    /// Returns `link_mode`, else `KHUB_LINK_MODE`.
    [[nodiscard]] std::optional<std::string> link_mode_asked_for() const;
    /// Throws `Errc::usage` for an unknown mode, or if copies are requested although
    /// `no_link_reason` is not empty.
    void require_usable(const std::string& no_link_reason) const;
    /// Why the destination's environment gets no links, as a clause; empty if it gets them.
    [[nodiscard]] std::string no_link_reason(const Destination& destination) const;
    /// The environment that gets links; nullptr if none does.
    [[nodiscard]] const PythonEnvironment* linked_python(const Destination& destination) const;
};

struct BuildCheckOptions {
    InstallOptions install;
    /// What protects fetched builds from `gc`. The default is their links, else their refs.
    std::optional<BuildUse> use;
    /// For builds that are wanted for `any_machine`.
    Effort any_machine_effort = Effort::portable;
};

/// A planner for these destinations, with this user's plugins and trust policy. It finds each build
/// in a link, the store or its source, verifies it, and examines it for the destination.
Planner make_planner(Services& services, std::vector<Destination> destinations,
                     BuildCheckOptions options = {});

/// Computes `Link::fingerprint`. A link whose fingerprint differs is examined again.
std::string check_fingerprint(const PythonEnvironment* python, const fs::path& final_place,
                              bool checks_import);

/// Reports the namespaces that a build of `repo` shares with other linked kernels.
Judgement judge_beside(const Namespaces& namespaces, const RepoId& repo,
                       const std::vector<Link>& links);

/// Computes `Link::details`, which a later check reads back.
Value link_details(const Finding& finding);

/// Whether the revision is a branch or tag, which the cache records under `refs/`.
bool has_ref(const Release& release);
/// The use that protects an unlinked build from `gc`.
BuildUse direct_use(const Store& store, const Release& release);

}  // namespace khub
