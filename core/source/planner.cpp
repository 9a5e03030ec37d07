#include "source/planner.hpp"

#include <algorithm>

#include "base/parallel.hpp"

namespace khub {
namespace {

/// These can exceed the number of cores, because the threads mostly wait for a hub.
constexpr std::size_t questions_at_once = 32;
constexpr std::size_t checks_at_once = 16;

/// Answers each need, and stores the answer under the need's key. `Errc::not_found` and
/// `Errc::offline` are stored as answers too; any other error aborts the plan.
template <typename Need, typename Fact, typename Ask>
void answer_all(const std::vector<Need>& needs, std::size_t threads,
                std::map<std::string, std::shared_ptr<const Fact>>& known, const Ask& ask) {
    std::vector<Fact> facts(needs.size());
    parallel_for(needs.size(), threads, [&](std::size_t index) {
        const Need& need = needs[index];
        try {
            ask(need, facts[index]);
        } catch (const Error& error) {
            if (error.code() != Errc::not_found && error.code() != Errc::offline) {
                throw need.needed_by.empty() ? error
                                             : error.with_note("needed by " + need.needed_by);
            }
            facts[index].failure = error;
        }
    });
    for (std::size_t index = 0; index < needs.size(); ++index) {
        known[needs[index].key()] = std::make_shared<const Fact>(std::move(facts[index]));
    }
}

}  // namespace

Planner::Planner(std::vector<Machine> machines, FitJudge judge, TrustPolicy trust, Check check,
                 bool will_fetch)
    : request{.judge = std::move(judge), .trust = std::move(trust)},
      machines_(std::move(machines)),
      check_(std::move(check)),
      will_fetch_(will_fetch) {}

SourceId Planner::add(const std::shared_ptr<Source>& source) {
    return sources_.try_emplace(source->id(), source).first->first;
}

Plan Planner::plan() {
    for (;;) {
        auto result = select(request, machines_, known_);
        if (Plan* plan = std::get_if<Plan>(&result)) {
            return std::move(*plan);
        }
        const Needs& needs = std::get<Needs>(result);
        // Answer from local sources first, so that the remaining remote requests can be sent
        // together.
        std::vector<ListNeed> local;
        std::ranges::copy_if(needs.listings, std::back_inserter(local),
                             [this](const auto& need) { return !source(need.source).is_remote(); });
        if (!local.empty()) {
            list(local, false);
            continue;
        }
        if (before_waiting && !needs.listings.empty()) {
            before_waiting();
        }
        parallel_for(
            2, needs.listings.empty() || needs.releases.empty() ? 1 : 2,
            [&](std::size_t job) { job == 0 ? list(needs.listings, true) : read(needs.releases); });
        check(needs.checks);
    }
}

void Planner::list(const std::vector<ListNeed>& needs, bool remote) {
    answer_all(needs, remote ? questions_at_once : 1, known_.listings,
               [this](const ListNeed& need, Listing& listing) {
                   listing.repo = need.requirement.repo;
                   listing = source(need.source).list(need.requirement, request.detail);
               });
}

void Planner::read(const std::vector<ReadNeed>& needs) {
    answer_all(
        needs, questions_at_once, known_.releases,
        [this](const ReadNeed& need, KnownRelease& known) {
            known =
                source(need.source).read(need.release, {request.detail, machines_, will_fetch_});
        });
}

void Planner::check(const std::vector<CheckNeed>& needs) {
    answer_all(needs, checks_at_once, known_.findings,
               [this](const CheckNeed& need, Finding& finding) {
                   finding.release = need.known->release.without_builds();
                   finding.build = *need.known->release.find_build(need.variant);
                   try {
                       check_(source(need.source), need, finding);
                   } catch (const Error& error) {
                       error.rethrow_unless(Errc::untrusted);
                       finding.refusal = error;
                   }
               });
}

}  // namespace khub
