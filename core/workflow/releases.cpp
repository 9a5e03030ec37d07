#include "workflow/releases.hpp"

#include <fmt/format.h>

#include "catalog/catalog.hpp"
#include "resolve/versions.hpp"
#include "store/store.hpp"
#include "workflow/machine.hpp"
#include "workflow/release_reader.hpp"

namespace khub {
namespace {

/// The revisions in the cache that a requirement allows, the best first.
Strings cached_revisions(const Store& store, const Requirement& requirement) {
    if (requirement.revision) {
        return {*requirement.revision};
    }
    std::vector<int> versions;
    for (const std::string& name :
         list_folder(store.ref_path(requirement.repo, "main").parent_path())) {
        if (const auto version = version_of_branch(name)) {
            versions.push_back(*version);
        }
    }
    if (versions.empty() && requirement.versions.is_any()) {
        return {"main"};
    }
    Strings revisions;
    for (const int version : versions_to_try(versions, requirement.versions)) {
        revisions.push_back(branch_of_version(version));
    }
    return revisions;
}

}  // namespace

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
    const std::vector<Receipt> receipts = store.receipts(requirement.repo);
    std::vector<Offer> offers;
    for (const std::string& revision :
         receipts.empty() ? Strings() : cached_revisions(store, requirement)) {
        const std::string commit =
            is_commit_id(revision) ? revision : store.ref(requirement.repo, revision).value_or("");
        Release release{requirement.repo, version_of_branch(revision), revision, commit};
        for (const Receipt& receipt : receipts) {
            if (receipt.commit == commit && endpoint.value_or(receipt.hub) == receipt.hub) {
                // The signer is left out: it is the policy that says who counts, not an earlier
                // run.
                release.builds.emplace_back(receipt.build).signer.clear();
            }
        }
        if (!release.builds.empty()) {
            offers.push_back({.release = std::move(release),
                              .advisories = cached_advisories(store, requirement.repo)});
        }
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

Advisories fetch_advisories(Services& services, const RepoId& repo,
                            const std::optional<std::string>& hub_name) {
    Advisories advisories =
        request_advisories(services.hub(hub_name), services.store(hub_name), repo).get();
    keep_advisories(services.store(hub_name), repo, advisories);
    return advisories;
}

void keep_advisories(const Store& store, const RepoId& repo, const Advisories& advisories) {
    if (!advisories.yanks.empty() || store.read_side_file(repo, advisories_file)) {
        store.write_side_file(repo, advisories_file, advisories.to_text());
    }
}

Advisories cached_advisories(const Store& store, const RepoId& repo) {
    const auto text = store.read_side_file(repo, advisories_file);
    try {
        return text ? Advisories::parse(*text, fmt::format("the cached {} of `{}`", advisories_file,
                                                           repo.to_string()))
                    : Advisories();
    } catch (const Error& error) {
        store.reporter().warning(fmt::format("yanks are not known: {}", error.message()));
        return {};
    }
}

}  // namespace khub
