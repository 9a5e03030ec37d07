#pragma once

#include <deque>
#include <set>

#include "select/knowledge.hpp"
#include "select/ranking.hpp"

namespace khub {

/// The topics of the reasons that rule a build out although it may run.
namespace veto_topic {
inline constexpr const char* defect = "metadata";
inline constexpr const char* yanked = "yanked";
inline constexpr const char* denied = "denied";
/// `Finding::refusal` has the error.
inline constexpr const char* trust = "trust";
inline constexpr const char* dependency = "dependency";
/// Another build was taken, since this one is not on disk and cannot be fetched.
inline constexpr const char* absent = "absent";
}  // namespace veto_topic

struct PlannedBuild : Candidate {
    /// Null if it was not checked.
    std::shared_ptr<const Finding> finding;
    /// For each of its `kernel_depends`, the place in `Plan::choices`, if they were followed.
    std::vector<std::size_t> dependencies;

    [[nodiscard]] bool is_refused_for(std::string_view topic) const;
    /// Whether it is refused, and for nothing but these topics.
    [[nodiscard]] bool is_refused_only_for(const Strings& topics) const;
};

/// Why a kernel cannot be taken.
enum class Refusal {
    none,
    /// No source has it.
    not_offered,
    /// Neither the hub nor the policy vouches for the owner.
    publisher,
    /// `Choice::failure` says why the source could not give it.
    failure,
    /// Every build has a reason against it.
    no_build,
    /// A build would do, but the kernel `Choice::culprit`, which it needs, is refused.
    dependency,
    /// It fits, but is older than a release that does not, and only `yes` is worth going back for.
    older_and_unproven,
};

/// What one release of a kernel comes to on one machine.
struct Choice {
    Requirement asked;
    /// The ids that led here by redirects or a lock, without the release's own.
    std::vector<RepoId> asked_as;
    SourceId source;
    std::shared_ptr<const Listing> listing;
    /// Null if the kernel was refused before a release was found.
    ReleasePtr known;
    std::size_t machine = any_machine;
    std::string needed_by;

    /// All of the release's, in the order in which they are tried.
    std::vector<PlannedBuild> builds;
    std::optional<std::size_t> chosen;
    /// The worst among the chosen build and its dependencies.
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

/// The answer for one wanted kernel, as places in `Plan::choices`.
struct Answer {
    /// One for each machine that wants it, all of one release. Empty if it is refused.
    std::vector<std::size_t> taken;
    /// What was turned down on the way, in order.
    std::vector<std::size_t> rejected;
    /// Set if it is refused: as a rule, the best release of the last source that had any.
    std::optional<std::size_t> refused;
};

struct Plan {
    std::vector<Machine> machines;
    /// One for each wanted kernel.
    std::vector<Answer> answers;
    std::deque<Choice> choices;

    /// `roots`, then what their builds depend on, the nearest first and each once.
    [[nodiscard]] std::vector<std::size_t> with_dependencies(std::vector<std::size_t> roots) const;
    /// All that the answers take, with its dependencies.
    [[nodiscard]] std::vector<std::size_t> all_taken() const;
    /// The choice that stands for an answer: the first one taken, else the one refused.
    [[nodiscard]] const Choice& outcome(const Answer& answer) const;
    /// The choice itself, or the dependency that it is refused for in the end.
    [[nodiscard]] const Choice& culprit_of(const Choice& choice) const;
};

/// Holds a plan to the limits on kernels and dependencies. A kernel counts from when it is named,
/// so that too many are refused before a hub is asked for them.
class Census {
public:
    void add(const Choice& choice, const std::vector<Requirement>& dependencies);
    /// A link describes all that its kernel leads to, so the paths through a plan have a limit too.
    void require_few_enough_paths(Errc code) const;

private:
    std::set<std::string>& revisions_of(const RepoId& repo);

    /// By repository. One whose release is not known yet counts as one kernel.
    std::map<std::string, std::set<std::string>> revisions_;
    std::size_t kernels_ = 0;
    /// The release that each spec led to.
    std::map<std::string, std::string> answers_;
    /// Who asks for what.
    std::set<std::pair<std::string, std::string>> dependencies_;
};

Error too_many_kernels_error(const Release& last);

}  // namespace khub
