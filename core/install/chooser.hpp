#pragma once

#include <optional>
#include <string>
#include <vector>

#include "install/examination.hpp"
#include "install/fetch.hpp"
#include "install/installer.hpp"
#include "install/releases/releases.hpp"

namespace khub {

/// The build of a release that was taken. It is verified, and in the store or copied into a link.
struct ChosenBuild {
    /// Without its builds.
    Release release;
    Build build;
    fs::path folder;
    Candidate candidate;
    Examination examination;
    /// Stands for the trust policy that it passed.
    std::string policy;
    /// For `Link::fingerprint`: stands for how its links were checked.
    std::string fingerprint;
    /// The link that already holds it, whole, if one does.
    std::optional<Link> link;
    /// Whether nothing around that link has changed since it was made.
    bool link_is_current = false;
    bool fetched = false;

    /// For `Link::details`.
    [[nodiscard]] Value link_details() const;
};

/// The release that a link was made from, with its one build; nothing if its record does not say.
std::optional<Release> release_of(const Link& link);

/// Takes the best build of an offer that also passes the checks on its files.
class BuildChooser {
public:
    BuildChooser(Services& services, const Destination& destination, const InstallOptions& options);

    struct Terms {
        FetchOptions fetch;
        /// `yes` when falling to a lower version.
        Verdict at_worst = Verdict::unproven;
    };

    /// `candidates` are the offer's, ranked. Those that are turned down gain the reasons.
    std::optional<ChosenBuild> choose(const Offer& offer, std::vector<Candidate>& candidates,
                                      Terms terms) const;

    /// Adds what earlier runs found in these builds' files, where that still holds. Fetches
    /// nothing.
    void recall(const Offer& offer, std::vector<Candidate>& candidates) const;

    /// The environment that gets links; nullptr if none does, and then `no_link_reason` says why.
    [[nodiscard]] const PythonEnvironment* linked_python() const {
        return no_link_reason_.empty() ? destination_.python : nullptr;
    }
    [[nodiscard]] const std::string& no_link_reason() const { return no_link_reason_; }

private:
    /// A build before anything is known of its files.
    [[nodiscard]] ChosenBuild untried(const Release& release, const Build& expected,
                                      const Store& store) const;
    [[nodiscard]] std::string memo_key_of(const ChosenBuild& untried) const;
    [[nodiscard]] ChosenBuild try_build(const Offer& offer, const Candidate& ranked,
                                        const Terms& terms) const;
    [[nodiscard]] bool take_from_link(ChosenBuild& chosen, const Store& store) const;

    Services& services_;
    const Destination& destination_;
    bool check_links_;
    /// A link with copies then does not spare a fetch.
    bool cache_mode_asked_for_;
    std::string no_link_reason_;
    /// What an examination depends on, apart from the build and the stamped files.
    std::string software_;
    std::string hardware_;
    mutable StampChecker stamp_checker_;
};

}  // namespace khub
