#pragma once

#include <deque>
#include <set>

#include "select/knowledge.hpp"
#include "select/ranking.hpp"

namespace khub {

/// The topics of the reasons that rule out a build even if it would run.
namespace veto_topic {
inline constexpr const char* defect = "metadata";
inline constexpr const char* yanked = "yanked";
inline constexpr const char* denied = "denied";
/// `Finding::refusal` has the error.
inline constexpr const char* trust = "trust";
inline constexpr const char* dependency = "dependency";
/// The build is not on disk and cannot be fetched, so another build was chosen.
inline constexpr const char* absent = "absent";
}  // namespace veto_topic

struct PlannedBuild : Candidate {
    /// Null if the build was not checked.
    std::shared_ptr<const Finding> finding;
    /// An index into `Plan::choices` for each of the build's `kernel_depends`. Empty if the
    /// dependencies were not followed.
    std::vector<std::size_t> dependencies;

    [[nodiscard]] bool is_refused_for(std::string_view topic) const;
    /// Whether the build is refused, and every reason for that has one of these topics.
    [[nodiscard]] bool is_refused_only_for(const Strings& topics) const;
};

/// Why a kernel cannot be taken.
enum class Refusal {
    none,
    /// No source has the kernel.
    not_offered,
    /// Neither the hub nor the policy vouches for the owner.
    publisher,
    /// The source could not provide the kernel; `Choice::failure` says why.
    failure,
    /// Every build has a reason against it.
    no_build,
    /// A build fits, but its dependency `Choice::culprit` is refused.
    dependency,
    /// A newer release was refused and this release is only `unproven`. Falling back to an older
    /// release requires a `yes`.
    older_and_unproven,
};

/// The outcome of choosing a build from one release for one machine.
struct Choice {
    Requirement asked;
    /// The ids that led to this release through redirects or a lock, not including its own id.
    std::vector<RepoId> asked_as;
    SourceId source;
    std::shared_ptr<const Listing> listing;
    /// Null if the kernel was refused before a release was found.
    ReleasePtr known;
    std::size_t machine = any_machine;
    std::string needed_by;

    /// All of the release's builds, in the order in which they are tried.
    std::vector<PlannedBuild> builds;
    std::optional<std::size_t> chosen;
    /// The worst verdict among the chosen build and its dependencies.
    Verdict verdict = Verdict::no;

    Refusal refusal = Refusal::none;
    std::optional<Error> failure;
    std::size_t culprit = 0;

    [[nodiscard]] const Release& release() const { return known->release; }
    [[nodiscard]] const PlannedBuild& build() const { return builds.at(chosen.value()); }
    [[nodiscard]] std::vector<Candidate> candidates() const {
        return {builds.begin(), builds.end()};
    }
};

/// The answer for one wanted kernel, as indexes into `Plan::choices`.
struct Answer {
    /// A choice for each machine that wants the kernel, all from one release. Empty if refused.
    std::vector<std::size_t> taken;
    /// The choices that were tried and rejected, in order.
    std::vector<std::size_t> rejected;
    /// Set if the kernel is refused. Usually this is the best release of the last source that had
    /// the kernel.
    std::optional<std::size_t> refused;
};

struct Plan {
    std::vector<Machine> machines;
    /// One for each wanted kernel.
    std::vector<Answer> answers;
    std::deque<Choice> choices;

    /// Returns `roots` and then their dependencies, breadth first and without duplicates.
    [[nodiscard]] std::vector<std::size_t> with_dependencies(std::vector<std::size_t> roots) const;
    /// The choices that the answers take, and their dependencies.
    [[nodiscard]] std::vector<std::size_t> all_taken() const;
    /// The answer's refused choice if there is one, else its first taken choice.
    [[nodiscard]] const Choice& outcome(const Answer& answer) const;
    /// Follows refused dependencies to the choice that caused the refusal, which may be `choice`.
    [[nodiscard]] const Choice& culprit_of(const Choice& choice) const;
};

/// Enforces the limits on the number of kernels and dependencies in a plan. A kernel counts as soon
/// as it is named, so that an oversized plan is refused before a hub is asked for it all.
class Census {
public:
    void add(const Choice& choice, const std::vector<Requirement>& dependencies);
    /// Limits the number of paths through the dependency graph, because each link describes all of
    /// its kernel's transitive dependencies.
    void require_few_enough_paths(Errc code) const;

private:
    std::set<std::string>& revisions_of(const RepoId& repo);

    /// Keyed by repository. A repository whose release is not known yet counts as one kernel.
    std::map<std::string, std::set<std::string>> revisions_;
    std::size_t kernels_ = 0;
    /// The release that each spec led to.
    std::map<std::string, std::string> answers_;
    /// Pairs of a release and the spec of one of its dependencies.
    std::set<std::pair<std::string, std::string>> dependencies_;
};

Error too_many_kernels_error(const Release& last);

}  // namespace khub
