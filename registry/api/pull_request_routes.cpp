// Pull requests, which the Hub files under discussions.

#include <fmt/format.h>

#include "api/commit_reader.hpp"
#include "api/routes.hpp"

namespace khub::registry {
namespace {

std::int64_t number_in_path(const Call& call) {
    return parse_integer(call.parameter("number")).value_or(0);
}

Value describe(const Repo& repo, const PullRequest& request) {
    return Value::object(
        {{"num", request.number},
         {"title", request.title},
         {"status", request.status},
         {"author", Value::object({{"name", request.author}})},
         {"createdAt", format_time(request.created_at)},
         {"isPullRequest", true},
         {"events", Value::array()},
         {"filesWithConflicts", Value::array()},
         {"changes", Value::object({{"base", request.branch}})},
         {"repo", Value::object({{"name", repo.name.id.to_string()}, {"type", repo.name.type}})}});
}

Response list(Call& call) {
    const auto repo = call.readable_repo();
    const auto status = call.query.get("status");
    const auto author = call.query.get("author");
    Value found = Value::array();
    for (const auto& request : list_pull_requests(call.registry.database, repo->id)) {
        const bool has_status =
            status.empty() || status == "all" || (status == "open") == (request.status == "open");
        if (has_status && (author.empty() || author == request.author) &&
            call.query.get("type") != "discussion") {
            found.push_back(describe(*repo, request));
        }
    }
    return Response::of_json(
        Value::object({{"discussions", found}, {"start", 0}, {"count", found.items().size()}}));
}

Response show(Call& call) {
    const auto repo = call.readable_repo();
    return Response::of_json(
        describe(*repo, load_pull_request(call.registry.database, repo->id, number_in_path(call))));
}

Response create(Call& call) {
    const auto repo = call.writable_repo();
    const auto body = call.json();
    if (body.optional_bool("pullRequest") != true) {
        throw Refusal(400, "this registry has pull requests, but no other discussions");
    }
    const auto& title = body.at("title").as_string();
    const auto description = body.optional_string("description").value_or("");
    if (title.size() > max_commit_title_bytes || description.size() > max_commit_line_bytes) {
        throw Refusal(413, "the title or the description is too long");
    }
    const std::string branch = "refs/heads/main";
    std::int64_t number = 0;
    call.edit(*repo, [&](Editor& editor) {
        number = editor.open_pull_request(branch, repo->refs.at(branch), title, description);
    });
    return Response::of_json(
        Value::object({{"num", number},
                       {"url", fmt::format("{}{}/discussions/{}", call.base_url(),
                                           repo->name.web_path(), number)}}));
}

Response merge(Call& call) {
    call.edit(*call.writable_repo(),
              [&](Editor& editor) { editor.merge_pull_request(number_in_path(call)); });
    return Response::of_json(Value::object());
}

Response change_status(Call& call) {
    const auto repo = call.writable_repo();
    const auto status = call.json().at("status").as_string();
    if (status != "open" && status != "closed") {
        throw Refusal(400, "`status` must be `open` or `closed`");
    }
    call.edit(*repo, [&](Editor& editor) {
        editor.set_pull_request_status(number_in_path(call), status);
    });
    const auto event = Value::object({{"id", call.parameter("number")},
                                      {"type", "status-change"},
                                      {"createdAt", format_time(now())},
                                      {"author", Value::object({{"name", call.actor().name}})},
                                      {"data", Value::object({{"status", status}})}});
    return Response::of_json(Value::object({{"newStatus", event}}));
}

}  // namespace

Routes pull_request_routes() {
    constexpr std::string_view name = "pull-request";
    return {{"GET", "{api}/discussions", name, Gate::reader, list},
            {"POST", "{api}/discussions", name, Gate::token, create},
            {"GET", "{api}/discussions/{number}", name, Gate::reader, show},
            {"POST", "{api}/discussions/{number}/merge", name, Gate::token, merge},
            {"POST", "{api}/discussions/{number}/status", name, Gate::token, change_status}};
}

}  // namespace khub::registry
