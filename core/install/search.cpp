#include "install/search.hpp"

#include <algorithm>

#include "base/parallel.hpp"
#include "catalog/catalog.hpp"
#include "hub/hub.hpp"
#include "install/spec_planner.hpp"
#include "select/refusal.hpp"

namespace khub {
namespace {

constexpr std::size_t most_searched_at_once = 12;

/// With `--op`, how many kernels are read for each result that may be shown.
constexpr std::size_t reads_per_hit = 5;

/// Asks the hub for `limit` + 1 kernels, so that the caller can tell whether there are more.
std::vector<RepoId> matching_repos(Services& services, const SearchQuery& query,
                                   std::size_t limit) {
    auto found = services.hub().search(query.word, {}, limit + 1, query.operation);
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
    return repos;
}

/// The kernels that the catalog lists for the operation and that exist on the hub.
std::vector<RepoId> known_repos(Services& services, const SearchQuery& query) {
    std::vector<std::future<std::optional<HubRepoInfo>>> answers;
    const auto& offers = services.catalog().offers();
    if (const auto known = offers.find(query.operation); known != offers.end()) {
        const Alias* alias = services.catalog().find_alias(query.word);
        for (const RepoId& repo : known->second) {
            if (contains(to_lower(repo.to_string()), to_lower(query.word)) ||
                (alias != nullptr && alias->repo.same_as(repo))) {
                answers.push_back(services.hub().find_repo(repo));
            }
        }
    }
    std::vector<RepoId> repos;
    for (auto& answer : answers) {
        if (const auto info = answer.get()) {
            repos.push_back(info->id);
        }
    }
    return repos;
}

/// Whether the release declares the operation. Only the best build's metadata is read.
bool declares(Services& services, const Choice& choice, const std::string& operation) {
    if (choice.builds.empty()) {
        return false;
    }
    const Release& release = choice.release();
    const std::string& variant = choice.builds[choice.chosen.value_or(0)].variant;
    const std::string path = fmt::format("build/{}/{}", variant, metadata_file);
    const auto read = choice.known->documents.find(variant);
    const auto text = read != choice.known->documents.end() && read->second.metadata
                          ? read->second.metadata
                          : services.hub().read_file(release.repo, release.commit, path).get();
    return text && operations_in(Metadata::parse(*text, path)).contains(operation);
}

/// Returns nothing if `must_declare` names an operation that the kernel does not declare.
std::optional<SearchHit> judge_repo(Services& services, const RepoId& repo,
                                    const Destination& destination,
                                    const std::string& must_declare) {
    try {
        SpecPlanner planning(services, destination);
        planning.want(Requirement{repo});
        const Plan plan = planning.planner.plan();
        const Choice& choice = plan.outcome(plan.answers.front());
        if (!must_declare.empty()) {
            // An untrusted publisher's kernel should still be found, so read it without that check.
            planning.planner.request.checks_publishers = false;
            const Plan open = planning.planner.plan();
            if (!declares(services, open.outcome(open.answers.front()), must_declare)) {
                return std::nullopt;
            }
        }
        SearchHit hit{repo, std::nullopt, choice.verdict};
        if (choice.known) {
            hit.repo = choice.release().repo;
            hit.version = choice.release().version;
        }
        if (choice.chosen) {
            hit.variant = choice.build().variant;
        }
        hit.reasons = reasons_for(plan, choice);
        return hit;
    } catch (const Error& error) {
        if (must_declare.empty()) {
            return SearchHit{.repo = repo, .reasons = {error.message()}};
        }
        if (error.code() != Errc::not_found) {
            services.reporter().warning(
                fmt::format("cannot tell what `{}` offers: {}", repo.to_string(), error.message()));
        }
        return std::nullopt;
    }
}

}  // namespace

std::vector<SearchHit> search_kernels(Services& services, const SearchQuery& query,
                                      const Destination& destination) {
    const auto limit = static_cast<std::size_t>(query.limit);
    const std::size_t most_read = query.operation.empty() ? limit : limit * reads_per_hit;
    std::vector<RepoId> repos = known_repos(services, query);
    const std::size_t known = repos.size();
    std::vector<RepoId> listed = matching_repos(services, query, most_read);
    if (listed.size() > most_read) {
        listed.resize(most_read);
        services.reporter().note(
            query.operation.empty()
                ? fmt::format("Showing the first {}; `--limit` shows more", limit)
                : fmt::format("Read the hub's first {} kernels; a WORD narrows them, and `--limit` "
                              "reads more",
                              most_read));
    }
    for (const RepoId& repo : listed) {
        if (std::find(repos.begin(), repos.end(), repo) == repos.end()) {
            repos.push_back(repo);
        }
    }
    std::vector<std::optional<SearchHit>> judged(repos.size());
    parallel_for(repos.size(), most_searched_at_once, [&](std::size_t index) {
        judged[index] =
            judge_repo(services, repos[index], destination, index < known ? "" : query.operation);
    });
    std::vector<SearchHit> hits;
    for (std::optional<SearchHit>& hit : judged) {
        if (hit) {
            hits.push_back(std::move(*hit));
        }
    }
    std::ranges::stable_sort(
        hits, [](const SearchHit& a, const SearchHit& b) { return a.verdict < b.verdict; });
    if (hits.size() > limit) {
        hits.resize(limit);
        services.reporter().note(fmt::format("Showing the first {}; `--limit` shows more", limit));
    }
    return hits;
}

}  // namespace khub
