#include "workflow/search.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/parallel.hpp"
#include "catalog/catalog.hpp"
#include "hub/hub.hpp"
#include "resolve/obstacles.hpp"
#include "workflow/install/refusal.hpp"

namespace khub {
namespace {

constexpr std::size_t most_at_once = 12;

std::vector<RepoId> matching_repos(Services& services, const SearchQuery& query) {
    const auto limit = static_cast<std::size_t>(query.limit);
    auto found = services.hub().search(query.word, {}, limit + 1);
    std::vector<RepoId> repos;
    if (const Alias* alias = services.catalog().find_alias(query.word)) {
        if (const auto info = services.hub().find_repo(alias->repo).get()) {
            repos.push_back(info->id);
        }
    }
    for (const HubRepoInfo& info : found.get()) {
        if (std::find(repos.begin(), repos.end(), info.id) == repos.end()) {
            repos.push_back(info.id);
        }
    }
    if (repos.size() > limit) {
        repos.resize(limit);
        services.reporter().note(fmt::format("Showing the first {}; `--limit` shows more", limit));
    }
    return repos;
}

SearchHit judge_repo(Services& services, const RepoId& repo, const Machine& machine) {
    try {
        const Prospect prospect = find_prospect(services, {repo}, machine, std::nullopt);
        const Release& release = prospect.offer.release;
        if (const Candidate* best = prospect.best()) {
            return {release.repo, release.version, best->verdict(), best->variant,
                    best->judgement.texts(Verdict::unproven)};
        }
        return {release.repo, release.version, Verdict::no, std::nullopt,
                summarize_obstacles(prospect.candidates, machine).lines};
    } catch (const Error& error) {
        return {.repo = repo, .reasons = {error.message()}};
    }
}

}  // namespace

std::vector<SearchHit> search_kernels(Services& services, const SearchQuery& query,
                                      const Machine& machine) {
    const std::vector<RepoId> repos = matching_repos(services, query);
    std::vector<SearchHit> hits(repos.size());
    parallel_for(repos.size(), most_at_once, [&](std::size_t index) {
        hits[index] = judge_repo(services, repos[index], machine);
    });
    std::stable_sort(hits.begin(), hits.end(),
                     [](const SearchHit& a, const SearchHit& b) { return a.verdict < b.verdict; });
    return hits;
}

}  // namespace khub
