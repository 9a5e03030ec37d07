// What a repository holds.

#include <fmt/format.h>

#include <algorithm>

#include "api/routes.hpp"
#include "base/json.hpp"

namespace khub::registry {
namespace {

constexpr std::size_t max_paths_asked = 2000;

/// `key` names everything that the answer depends on.
template <typename Make>
Response cached(Call& call, std::string key, const Make& make) {
    auto answer = call.registry.answers.find(key);
    if (!answer) {
        CachedAnswer made = make();
        const auto bytes = made.json.size();
        answer = call.registry.answers.add(std::move(key), std::move(made), bytes);
    }
    Response response;
    response.headers.emplace_back("Content-Type", "application/json");
    if (answer->next != 0) {
        response.headers.push_back(call.next_link("cursor", answer->next));
    }
    response.size = answer->json.size();
    response.text = {answer, &answer->json};
    return response;
}

Value refs_under(const Repo& repo, std::string_view prefix) {
    Value list = Value::array();
    for (const auto& [ref, commit] : repo.refs) {
        if (ref.starts_with(prefix)) {
            list.push_back(Value::object(
                {{"name", ref.substr(prefix.size())}, {"ref", ref}, {"targetCommit", commit}}));
        }
    }
    return list;
}

Response refs(Call& call) {
    const auto repo = call.readable_repo();
    const bool with_requests = call.query.flag("include_prs");
    return cached(call, fmt::format("refs {} {} {}", repo->id, repo->generation, with_requests),
                  [&] {
                      auto answer = Value::object({{"branches", refs_under(*repo, branch_prefix)},
                                                   {"tags", refs_under(*repo, tag_prefix)},
                                                   {"converts", Value::array()}});
                      if (with_requests) {
                          answer.set("pullRequests", refs_under(*repo, pull_request_prefix));
                      }
                      return CachedAnswer{to_json(answer)};
                  });
}

Value describe_entry(const TreeEntry& entry) {
    auto value = Value::object({{"type", entry.is_folder ? "directory" : "file"},
                                {"path", entry.path},
                                {"oid", entry.git_id},
                                {"size", entry.size}});
    if (const auto& hash = entry.lfs_sha256) {
        value.set("lfs", Value::object({{"oid", *hash},
                                        {"size", entry.size},
                                        {"pointerSize", lfs_pointer(*hash, entry.size).size()}}));
    }
    return value;
}

Response tree(Call& call) {
    const auto repo = call.readable_repo();
    const auto snapshot = call.registry.snapshot(*repo, call.parameter("revision"));
    auto folder = call.parameter("path");
    if (folder.ends_with('/')) {
        folder.pop_back();
    }
    const auto* found = snapshot->tree.find(folder);
    if (!folder.empty() && (found == nullptr || !found->is_folder)) {
        throw Refusal(404,
                      fmt::format("`{}` has no folder `{}`", repo->name.id.to_string(), folder),
                      "EntryNotFound");
    }
    const bool recursive = call.query.flag("recursive");
    const auto start = call.query.number("cursor", 0);
    const auto limit = call.page_size();
    auto key =
        fmt::format("tree {} {} {} {} {}", snapshot->tree.root(), recursive, start, limit, folder);
    return cached(call, std::move(key), [&] {
        const auto entries = snapshot->tree.below(folder);
        Value page = Value::array();
        for (auto index = start; index < entries.size(); ++index) {
            if (recursive ||
                entries[index].path.find('/', folder.size() + 1) == std::string::npos) {
                if (page.items().size() == limit) {
                    return CachedAnswer{to_json(page), index};
                }
                page.push_back(describe_entry(entries[index]));
            }
        }
        return CachedAnswer{to_json(page)};
    });
}

Response paths_info(Call& call) {
    const auto repo = call.readable_repo();
    const auto snapshot = call.registry.snapshot(*repo, call.parameter("revision"));
    Strings paths;
    if (contains(call.request.header("content-type"), "json")) {
        const auto body = call.json();
        const auto& asked = body.at("paths");
        paths = asked.is_string() ? Strings{asked.as_string()} : asked.as_strings();
    } else {
        paths = Form(call.body).all("paths");
    }
    if (paths.size() > max_paths_asked) {
        throw Refusal(413, fmt::format("ask for up to {} paths at a time", max_paths_asked));
    }
    Value answer = Value::array();
    for (const auto& path : paths) {
        if (const auto* entry = snapshot->tree.find(path)) {
            answer.push_back(describe_entry(*entry));
        }
    }
    return Response::of_json(answer);
}

Response commits(Call& call) {
    const auto repo = call.readable_repo();
    const auto head = call.registry.snapshot(*repo, call.parameter("revision"));
    const auto limit = call.page_size(50);
    const auto page = call.query.number("p", 0);
    if (auto* mirror = call.registry.mirror_of(*repo)) {
        if (auto theirs = mirror->commits(*repo, head->commit.id, page, limit)) {
            auto response = Response::of_text(std::move(theirs->body), "application/json");
            if (contains(theirs->header("link").value_or(""), "next")) {
                response.headers.push_back(call.next_link("p", page + 1));
            }
            return response;
        }
    }
    auto found =
        list_commits(call.registry.database, repo->id, head->commit.id, page * limit, limit + 1);
    const bool has_more = found.size() > limit;
    found.resize(std::min(found.size(), limit));
    Value answer = Value::array();
    for (const auto& commit : found) {
        answer.push_back(
            Value::object({{"id", commit.id},
                           {"title", commit.title},
                           {"message", commit.message},
                           {"date", format_time(commit.created_at)},
                           {"authors", Value::array({Value::object({{"user", commit.author}})})}}));
    }
    auto response = Response::of_json(answer);
    if (has_more) {
        response.headers.push_back(call.next_link("p", page + 1));
    }
    return response;
}

}  // namespace

Routes listing_routes() {
    return {{"GET", "{api}/refs", "refs", Gate::reader, refs},
            {"GET", "{api}/tree/{revision}/{path...}", "tree", Gate::reader, tree},
            {"POST", "{api}/paths-info/{revision}", "paths-info", Gate::reader, paths_info},
            {"GET", "{api}/commits/{revision}", "commits", Gate::reader, commits}};
}

}  // namespace khub::registry
