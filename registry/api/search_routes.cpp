// Routes that search for and describe repositories.

#include <algorithm>
#include <set>

#include "api/routes.hpp"

namespace khub::registry {
namespace {

// A mirror merges its own results with upstream's in memory, so their number is limited.
constexpr std::size_t max_merged_results = 10'000;

Value describe_repo(const Call& call, const SearchHit& hit) {
    auto info = Value::object({{"id", hit.name.id.to_string()},
                               {"author", hit.name.id.owner()},
                               {"sha", hit.commit},
                               {"repoType", hit.name.type},
                               {"gated", false},
                               {"downloads", 0},
                               {"likes", 0},
                               {"createdAt", format_time(hit.created_at)},
                               {"lastModified", format_time(hit.modified_at)}});
    if (hit.upstream_info.is_null()) {
        info.set("trustedPublisher", true);
        auto backends = hit.backends;
        std::erase(backends, "*");
        if (!backends.empty()) {
            info.set("supportedDriverFamilies", backends);
        }
    } else {
        for (const auto& member : hit.upstream_info.members()) {
            info.set(member.key(), member);
        }
    }
    info.set("private", hit.is_private || call.registry.options.is_private);
    return info;
}

Response repo_info(Call& call) {
    const auto repo = call.readable_repo();
    const auto revision = call.parameter("revision");
    const auto snapshot = call.registry.snapshot(*repo, revision.empty() ? "main" : revision);
    auto info = describe_repo(call, {.name = repo->name,
                                     .is_private = repo->is_private,
                                     .upstream_info = repo->upstream_info,
                                     .created_at = repo->created_at,
                                     .modified_at = repo->modified_at,
                                     .commit = snapshot->commit.id});
    if (repo->name.type == "model") {
        Value siblings = Value::array();
        for (const auto& entry : snapshot->tree.below("")) {
            if (!entry.is_folder) {
                siblings.push_back(Value::object({{"rfilename", entry.path}}));
            }
        }
        info.set("siblings", std::move(siblings));
    }
    return Response::of_json(info);
}

std::vector<Value> search_here(Call& call, const SearchQuery& query) {
    std::vector<Value> found;
    for (const auto& hit : call.registry.index.search(query)) {
        found.push_back(describe_repo(call, hit));
    }
    return found;
}

/// The mirror's own results, followed by upstream's.
std::vector<Value> search_both(Call& call, SearchQuery query) {
    auto& registry = call.registry;
    const auto skip = std::exchange(query.skip, 0);
    const auto end = std::min(skip + query.count, max_merged_results);
    query.count = end;
    auto found = search_here(call, query);
    std::set<std::string> listed;
    for (const auto& item : found) {
        listed.insert(to_lower(item.at("id").as_string()));
    }
    auto local = list_namespaces(registry.database);
    std::ranges::transform(local, local.begin(), to_lower);
    // Do not send upstream a query that names a local namespace, because that would leak the name.
    const auto names_local = [&](const std::string& word) {
        return contains(word, "/") && contains(local, to_lower(word.substr(0, word.find('/'))));
    };
    const bool is_local =
        names_local(query.owner + '/') || std::ranges::any_of(query.words, names_local);
    // Ask for twice the number needed, because some results are duplicates or hidden from the
    // caller.
    auto theirs = is_local ? std::vector<HubRepoInfo>()
                           : registry.mirror->search(query.type, join(query.words, " "),
                                                     query.owner, 2 * end);
    for (auto& [id, info] : theirs) {
        const bool is_open = !registry.options.is_private && !registry.mirror->is_restricted(info);
        if (!contains(local, to_lower(id.owner())) &&
            (is_open || call.may_read_private(id.owner())) &&
            listed.insert(to_lower(id.to_string())).second) {
            found.push_back(std::move(info));
        }
    }
    found.resize(std::min(found.size(), end));
    found.erase(found.begin(),
                found.begin() + static_cast<std::ptrdiff_t>(std::min(skip, found.size())));
    return found;
}

Response search(Call& call) {
    SearchQuery query;
    query.type = call.parameter("type") == "kernels" ? "kernel" : "model";
    query.visibility = call.visibility();
    query.words = split(call.query.get("search"), ' ');
    std::erase(query.words, "");
    query.owner = call.query.get("author");
    query.operation = call.query.get("operation");
    const auto sort = call.query.get("sort");
    if (sort == "lastModified" || sort == "createdAt") {
        query.order =
            sort == "createdAt" ? SearchQuery::Order::created : SearchQuery::Order::modified;
    }
    // The registry counts no likes or downloads, so sorting by those gives names from A to Z.
    query.descending = (query.order != SearchQuery::Order::name || sort == "id") &&
                       call.query.get("direction") != "1";
    const auto limit = call.page_size();
    query.skip = call.query.number("cursor", 0);
    query.count = limit + 1;

    auto found = call.registry.mirror ? search_both(call, query) : search_here(call, query);
    const bool has_more = found.size() > limit;
    found.resize(std::min(found.size(), limit));
    auto response = Response::of_json(Value::array(std::move(found)));
    if (has_more) {
        response.headers.push_back(call.next_link("cursor", query.skip + limit));
    }
    return response;
}

}  // namespace

Routes search_routes() {
    return {{"GET", "{api}", "info", Gate::reader, repo_info},
            {"GET", "{api}/revision/{revision}", "info", Gate::reader, repo_info},
            {"GET", "/api/{type}", "search", Gate::reader, search}};
}

}  // namespace khub::registry
