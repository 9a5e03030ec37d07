#include "install/releases/releases.hpp"

#include <fmt/format.h>

#include "catalog/catalog.hpp"
#include "install/releases/yanks.hpp"
#include "install/this_machine.hpp"
#include "source/cached_releases.hpp"
#include "store/installed.hpp"
#include "store/store.hpp"

namespace khub {

Requirement requirement_of(Services& services, const Spec& spec) {
    if (spec.is_folder) {
        throw Error(
            Errc::usage,
            fmt::format("`{}` is a folder, but a kernel on a hub is needed here", spec.name));
    }
    // Loading the catalog costs more than a run with nothing to do should.
    const RepoId repo = contains(spec.name, "/") ? RepoId::parse(spec.name)
                                                 : services.catalog().resolve_name(spec.name);
    return {repo, spec.versions, spec.revision};
}

std::vector<Offer> cached_offers(const Store& store, const Requirement& requirement,
                                 const std::optional<std::string>& endpoint) {
    std::vector<Offer> offers;
    for (Release& release : cached_releases(store, requirement, endpoint)) {
        offers.push_back({.release = std::move(release),
                          .advisories = cached_advisories(store, requirement.repo)});
    }
    return offers;
}

std::vector<Candidate> rank_offer(Services& services, const Offer& offer, const Machine& machine) {
    const Release& release = offer.release;
    const FitJudge judge = plugin_judge(services.backends());
    std::vector<Candidate> candidates;
    for (const Build& build : release.builds) {
        Judgement& judgement =
            candidates.emplace_back(judge_build(build, machine, judge)).judgement;
        if (const auto found = offer.documents.find(build.variant);
            found != offer.documents.end() && !found->second.defect.empty()) {
            judgement.add(Verdict::no, offer_topic::defect, found->second.defect);
        }
        if (const Yank* yank = offer.advisories.find(release.commit, build)) {
            judgement.add(Verdict::no, offer_topic::yanked, yank->describe(release.repo));
        }
        if (const auto denial = services.trust().denial(release.repo, release.commit, build)) {
            judgement.add(Verdict::no, offer_topic::denied, *denial);
        }
    }
    sort_candidates(candidates);
    return candidates;
}

}  // namespace khub
