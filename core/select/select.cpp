#include "select/select.hpp"

#include <algorithm>

#include "select/judge_release.hpp"
#include "select/refusal.hpp"

namespace khub {
namespace {

using Depth = PlanRequest::Depth;

/// Makes one pass over what is known. It assumes that unchecked builds are good, so that a single
/// pass finds all the builds to check.
class Selector {
public:
    Selector(const PlanRequest& request, std::span<const Machine> machines, const Knowledge& known,
             const std::set<std::string>& moved_pins)
        : request_(request), machines_(machines), known_(known), moved_pins_(moved_pins) {}

    std::variant<Plan, Needs> run() {
        for (const WantedKernel& wanted : request_.kernels) {
            plan_.answers.push_back(wanted.machines.empty() ? Answer() : answer(wanted, "").answer);
        }
        // When locking, use the same error code as for reading a lock with too many dependencies.
        census_.require_few_enough_paths(request_.one_commit_per_release ? Errc::invalid_input
                                                                         : Errc::failure);
        if (needs_.listings.empty() && needs_.releases.empty()) {
            refuse_broken_cycles();
            ask_for_checks();
            if (needs_.checks.empty()) {
                plan_.machines.assign(machines_.begin(), machines_.end());
                return std::move(plan_);
            }
        }
        return std::move(needs_);
    }

private:
    /// The state of the search for one wanted kernel through its sources.
    struct Search {
        const WantedKernel& wanted;
        /// The fields shared by all choices for the current release.
        Choice place;
        Answer answer;
        /// The search cannot continue until a need is answered.
        bool is_waiting = false;
        /// For the current source: the refusal to report, and the machines that an earlier release
        /// did not fit.
        std::optional<std::size_t> refused_here;
        std::set<std::size_t> left_out;
        /// The trust policy refused a build, which stops the fallback to older versions. Otherwise
        /// a hub could force a downgrade by corrupting the newer version's signature.
        bool lacks_signer = false;

        [[nodiscard]] bool is_over() const { return is_waiting || !answer.taken.empty(); }
    };

    Search answer(const WantedKernel& wanted, const std::string& needed_by) {
        Search search{wanted, {.asked = wanted.requirement, .needed_by = needed_by}};
        for (const SourceId& source : wanted.sources) {
            search.place.source = source;
            search.place.asked_as.clear();
            search.refused_here.reset();
            search.left_out.clear();
            search.lacks_signer = false;
            ask_source(search);
            if (search.is_over()) {
                search.answer.refused.reset();
                return search;
            }
            if (search.refused_here) {
                search.answer.refused = search.refused_here;
                if (search.place.listing->is_binding) {
                    break;
                }
            }
        }
        if (!search.answer.refused) {
            refuse(search, Refusal::not_offered);
            search.answer.refused = search.refused_here;
        }
        return search;
    }

    /// Follows redirects within the source, then tries the releases of the final repository.
    void ask_source(Search& search) {
        Choice& place = search.place;
        for (Requirement requirement = place.asked;;) {
            place.listing = find_listing(search, place.source, requirement);
            if (!place.listing) {
                return;
            }
            const Listing& listing = *place.listing;
            const bool was_redirected = !place.asked_as.empty();
            if (!listing.repo.same_as(requirement.repo)) {
                place.asked_as.push_back(requirement.repo);
            }
            if (request_.checks_publishers && !listing.publisher_is_vouched_for &&
                !request_.trust.allows_publisher(listing.repo)) {
                return refuse(search, Refusal::publisher);
            }
            if (listing.failure) {
                return refuse(search, Refusal::failure, listing.failure);
            }
            std::vector<ReleasePtr> releases = listing.releases;
            if (was_redirected && !requirement.revision && listing.main) {
                releases.insert(releases.begin(), listing.main);
            }
            if (!listing.redirect && releases.empty() && listing.versions) {
                return refuse(search, Refusal::failure, no_version_error(listing, requirement));
            }
            const auto redirect = listing.redirect ? listing.redirect : try_each(search, releases);
            if (!redirect) {
                return;
            }
            place.asked_as.push_back(listing.repo);
            if (place.asked_as.size() > max_kernel_redirects) {
                return refuse(search, Refusal::failure, redirect_loop_error(place.asked_as));
            }
            requirement = {redirect->destination,
                           redirect->revision ? VersionRange() : requirement.versions,
                           redirect->revision};
        }
    }

    /// Tries the releases in order. Returns a redirect if the best release turns out to be one.
    std::optional<Redirect> try_each(Search& search, const std::vector<ReleasePtr>& releases) {
        bool has_tried = false;
        for (const ReleasePtr& listed : releases) {
            const ReleasePtr known = find_release(search, listed);
            if (!known) {
                break;
            }
            if (known->failure) {
                refuse(search, Refusal::failure, known->failure);
                break;
            }
            if (known->redirect && !has_tried) {
                return known->redirect;
            }
            // Skip a branch that has no builds yet, unless there is no other release to report.
            if (known->redirect ||
                (known->release.builds.empty() && (has_tried || listed != releases.back()))) {
                continue;
            }
            has_tried = true;
            if (request_.one_commit_per_release && !search.place.listing->is_pin) {
                try_pins_of(search, known->release);
            }
            if (!search.is_over()) {
                try_release(search, search.place, known);
            }
            if (search.is_over() || !search.wanted.may_fall_back || search.lacks_signer) {
                break;
            }
        }
        return std::nullopt;
    }

    /// A redirect or a version range can lead to a release that is already locked. Tries that
    /// release's pin first, so that the pin does not move.
    void try_pins_of(Search& search, const Release& release) {
        for (const SourceId& source : search.wanted.sources) {
            if (source == search.place.source || search.is_over()) {
                return;
            }
            Choice place = search.place;
            place.source = source;
            place.listing = find_listing(search, source, release.as_requirement());
            if (place.listing && !place.listing->releases.empty()) {
                Search trial = search;
                try_release(trial, place, place.listing->releases.front());
                search.answer.taken = trial.answer.taken;
                search.is_waiting = trial.is_waiting;
            }
        }
    }

    void try_release(Search& search, const Choice& place, const ReleasePtr& known) {
        if (place.listing->is_pin && moved_pins_.contains(to_lower(known->release.to_string()))) {
            return;
        }
        std::vector<std::size_t> choices;
        for (const std::size_t machine : search.wanted.machines) {
            choices.push_back(choose(place, known, machine));
            search.is_waiting |= waiting_.contains(choices.back());
        }
        if (search.is_waiting) {
            return;
        }
        const std::size_t rejected_before = search.answer.rejected.size();
        for (const std::size_t index : choices) {
            const Choice& choice = plan_.choices[index];
            if (choice.refusal != Refusal::none) {
                search.left_out.insert(choice.machine);
                // If the kernel is wanted for specific machines, ignore refusals of builds that
                // none of those machines could take.
                search.lacks_signer |=
                    (choice.machine != any_machine || choices.size() == 1) &&
                    std::ranges::any_of(plan_.culprit_of(choice).builds,
                                        [](const PlannedBuild& build) {
                                            return build.is_refused_for(veto_topic::trust) &&
                                                   !build.finding->refusal->is_misplaced();
                                        });
                reject(search, index);
            } else if (search.left_out.contains(choice.machine) && unproven_.contains(index)) {
                plan_.choices.emplace_back(choice).refusal = Refusal::older_and_unproven;
                reject(search, plan_.choices.size() - 1);
            }
        }
        if (search.answer.rejected.size() == rejected_before) {
            search.answer.taken = std::move(choices);
        }
    }

    /// Returns the index of the choice, making the choice on first use. A dependency cycle gets
    /// back its own unfinished choice, which is not yet refused, so the recursion ends.
    std::size_t choose(const Choice& place, const ReleasePtr& known, std::size_t machine) {
        const CheckNeed identity{place.source, known, "", place.asked_as, machine};
        const auto [entry, is_new] = places_.emplace(identity.key(), plan_.choices.size());
        const std::size_t index = entry->second;
        if (!is_new) {
            return index;
        }
        Choice& choice = plan_.choices.emplace_back(place);
        choice.known = known;
        choice.machine = machine;
        choice.verdict = Verdict::yes;
        const ReleaseJudge judge(request_, choice,
                                 machine == any_machine ? nullptr : &machines_[machine]);
        const FindingOf finding_of = [&](const std::string& variant) {
            const auto found = known_.findings.find(check_need(choice, variant).key());
            return found != known_.findings.end() ? found->second : nullptr;
        };
        choice.builds = judge.rank(finding_of);

        std::vector<std::size_t> absent;
        for (std::size_t at = 0; at < choice.builds.size(); ++at) {
            PlannedBuild& build = choice.builds[at];
            if (machine == any_machine ? is_left_out_of_locks(build) : !build.usable()) {
                continue;
            }
            const bool is_unproven = build.verdict() == Verdict::unproven;
            build.finding = finding_of(build.variant);
            if (build.finding) {
                judge.add_finding(build);
            }
            if (machine != any_machine && build.usable() && build.finding &&
                build.finding->is_absent) {
                absent.push_back(at);
            } else if (try_build(index, at, is_unproven)) {
                break;
            }
        }
        for (const std::size_t at : absent) {
            if (choice.chosen) {
                choice.builds[at].judgement.add(Verdict::no, veto_topic::absent,
                                                "it is not in the cache, and cannot be fetched");
            } else if (try_build(index, at, choice.builds[at].verdict() == Verdict::unproven)) {
                break;
            }
        }
        if (!choice.chosen || request_.detail == Detail::metadata) {
            judge.explain(choice.builds);
        }
        if (!choice.chosen) {
            settle_refusal(choice);
        }
        return index;
    }

    /// Takes the build if its dependencies are available. Returns true if no further build should
    /// be tried.
    bool try_build(std::size_t index, std::size_t at, bool is_unproven) {
        Choice& choice = plan_.choices[index];
        PlannedBuild& build = choice.builds[at];
        const bool takes_all = choice.machine == any_machine;
        if (takes_all ? is_left_out_of_locks(build) : !build.usable()) {
            return false;
        }
        if (build.finding && build.finding->failure) {
            choice.failure = build.finding->failure;
            choice.chosen.reset();
            return true;
        }
        if (request_.depth == Depth::dependencies) {
            follow_dependencies(index, build);
        }
        if (!build.usable() || choice.chosen) {
            return false;
        }
        choice.chosen = at;
        choice.verdict = build.verdict();
        for (const std::size_t dependency : build.dependencies) {
            choice.verdict = std::max(choice.verdict, plan_.choices[dependency].verdict);
            is_unproven |= unproven_.contains(dependency);
        }
        if (is_unproven) {
            unproven_.insert(index);
        }
        return !takes_all;
    }

    void follow_dependencies(std::size_t index, PlannedBuild& build) {
        const Choice& choice = plan_.choices[index];
        const Release& release = choice.release();
        const BuildNeeds& needs =
            (build.finding ? build.finding->build : *release.find_build(build.variant)).needs;
        // A lock was checked against the limits when it was read. Counting it here could count one
        // kernel under several names.
        if (!choice.listing->is_pin) {
            census_.add(choice, needs.kernel_depends);
        }
        for (const Requirement& dependency : needs.kernel_depends) {
            const auto sources = request_.dependency_sources.find(choice.source);
            const auto replaced = request_.replacements.find(to_lower(dependency.to_string()));
            const WantedKernel wanted{
                replaced != request_.replacements.end() ? replaced->second : dependency,
                sources != request_.dependency_sources.end() ? sources->second
                                                             : std::vector{choice.source},
                {choice.machine},
                false};
            const Search search = answer(wanted, chain_through(choice));
            if (search.is_waiting) {
                waiting_.insert(index);
                continue;
            }
            const Answer& found = search.answer;
            build.dependencies.push_back(found.refused ? *found.refused : found.taken.front());
            if (found.refused) {
                build.judgement.add(Verdict::no, veto_topic::dependency,
                                    describe_unmet(plan_, machines_, dependency, *found.refused));
            }
        }
    }

    void settle_refusal(Choice& choice) const {
        choice.verdict = Verdict::no;
        choice.refusal = choice.failure ? Refusal::failure : Refusal::no_build;
        for (const PlannedBuild& build : choice.builds) {
            if (!choice.failure && build.is_refused_only_for({veto_topic::dependency})) {
                choice.culprit = *std::ranges::find_if(
                    build.dependencies, [this](std::size_t one) { return is_refused(one); });
                choice.refusal = Refusal::dependency;
                return;
            }
        }
    }

    /// A choice in a dependency cycle assumed that the rest of the cycle was good. Refuses the
    /// choices for which that turned out to be false.
    void refuse_broken_cycles() {
        const auto refused = [this](std::size_t index) { return is_refused(index); };
        for (bool again = true; std::exchange(again, false);) {
            for (Choice& choice : plan_.choices) {
                if (choice.refusal == Refusal::none &&
                    std::ranges::any_of(choice.build().dependencies, refused)) {
                    choice.builds[*choice.chosen].judgement.add(
                        Verdict::no, veto_topic::dependency, "it needs a kernel that is refused");
                    choice.chosen.reset();
                    settle_refusal(choice);
                    again = true;
                }
            }
        }
        for (Answer& answer : plan_.answers) {
            if (const auto broken = std::ranges::find_if(answer.taken, refused);
                broken != answer.taken.end()) {
                answer.refused = answer.rejected.emplace_back(*broken);
                answer.taken.clear();
            }
        }
    }

    void ask_for_checks() {
        const bool any_refused = std::ranges::any_of(
            plan_.answers, [](const Answer& answer) { return answer.refused.has_value(); });
        if (request_.depth == Depth::releases || (request_.all_or_nothing && any_refused)) {
            return;
        }
        for (const std::size_t index : plan_.all_taken()) {
            const Choice& choice = plan_.choices[index];
            for (const PlannedBuild& build : choice.builds) {
                const bool is_used =
                    choice.machine == any_machine
                        ? (request_.one_commit_per_release ? !is_left_out_of_locks(build)
                                                           : build.usable()) &&
                              !choice.failure
                        : &build == &choice.build();
                if (is_used && !build.finding) {
                    needs_.checks.push_back(check_need(choice, build.variant));
                }
            }
        }
    }

    static CheckNeed check_need(const Choice& choice, const std::string& variant) {
        return {choice.source,   choice.known,   variant,
                choice.asked_as, choice.machine, choice.needed_by};
    }

    std::shared_ptr<const Listing> find_listing(Search& search, const SourceId& source,
                                                const Requirement& requirement) {
        ListNeed need{source, requirement, search.place.needed_by};
        if (const auto found = known_.listings.find(need.key()); found != known_.listings.end()) {
            return found->second;
        }
        if (asked_.insert(need.key()).second) {
            needs_.listings.push_back(std::move(need));
        }
        search.is_waiting = true;
        return nullptr;
    }

    ReleasePtr find_release(Search& search, const ReleasePtr& listed) {
        if (listed->detail >= request_.detail) {
            return listed;
        }
        ReadNeed need{search.place.source, listed->release, search.place.needed_by};
        if (const auto found = known_.releases.find(need.key());
            found != known_.releases.end() && found->second->detail >= request_.detail) {
            return found->second;
        }
        if (asked_.insert(need.key()).second) {
            needs_.releases.push_back(std::move(need));
        }
        search.is_waiting = true;
        return nullptr;
    }

    /// Records a refusal that happens before any build is looked at.
    void refuse(Search& search, Refusal refusal, const std::optional<Error>& failure = {}) {
        Choice& choice = plan_.choices.emplace_back(search.place);
        choice.machine = search.wanted.machines.back();
        choice.refusal = refusal;
        choice.failure = failure;
        reject(search, plan_.choices.size() - 1);
    }

    /// Records a rejected choice and picks the refusal to report. A specific machine wins over
    /// `any_machine`, then a trust refusal (the user may be able to lift it), then the best
    /// release.
    void reject(Search& search, std::size_t index) const {
        const auto rank = [this](std::size_t at) {
            const Choice& choice = plan_.choices[at];
            return std::pair(choice.machine == any_machine,
                             !is_distrusted(plan_.culprit_of(choice)));
        };
        search.answer.rejected.push_back(index);
        if (!search.refused_here || rank(index) < rank(*search.refused_here)) {
            search.refused_here = index;
        }
    }

    [[nodiscard]] bool is_refused(std::size_t index) const {
        return plan_.choices[index].refusal != Refusal::none;
    }

    const PlanRequest& request_;
    std::span<const Machine> machines_;
    const Knowledge& known_;
    const std::set<std::string>& moved_pins_;
    Plan plan_;
    Needs needs_;
    std::set<std::string> asked_;
    std::map<std::string, std::size_t> places_;
    /// Choices that wait for a dependency.
    std::set<std::size_t> waiting_;
    /// Choices that names and metadata alone leave unproven. The version is picked from this set
    /// and not from the checks, so that commands agree whether or not they download.
    std::set<std::size_t> unproven_;
    Census census_;
};

/// The releases that the plan takes both at their pinned commit and from the hub.
std::set<std::string> half_moved_pins(const Plan& plan) {
    std::set<std::string> pinned;
    std::set<std::string> fresh;
    for (const std::size_t index : plan.all_taken()) {
        if (const Choice& choice = plan.choices[index]; choice.known) {
            (choice.listing->is_pin ? pinned : fresh)
                .insert(to_lower(choice.release().to_string()));
        }
    }
    std::erase_if(pinned, [&fresh](const std::string& label) { return !fresh.contains(label); });
    return pinned;
}

}  // namespace

std::variant<Plan, Needs> select(const PlanRequest& request, std::span<const Machine> machines,
                                 const Knowledge& known) {
    // The loop ends because each round adds at least one pin to `moved_pins`.
    for (std::set<std::string> moved_pins;;) {
        auto result = Selector(request, machines, known, moved_pins).run();
        const Plan* plan = request.one_commit_per_release ? std::get_if<Plan>(&result) : nullptr;
        auto more = plan != nullptr ? half_moved_pins(*plan) : std::set<std::string>();
        if (more.empty()) {
            return result;
        }
        moved_pins.merge(more);
    }
}

std::vector<int> versions_to_try(std::vector<int> offered, const VersionRange& allowed) {
    std::erase_if(offered, [&allowed](int version) { return !allowed.allows(version); });
    std::sort(offered.rbegin(), offered.rend());
    offered.erase(std::unique(offered.begin(), offered.end()), offered.end());
    if (offered.size() > 1 && offered.back() == 0) {
        offered.pop_back();
    }
    return offered;
}

}  // namespace khub
