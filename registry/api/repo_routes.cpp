#include <fmt/format.h>

#include "api/commit_reader.hpp"
#include "api/routes.hpp"

namespace khub::registry {

// Making and deleting repositories, branches and tags.

namespace {

Response done() {
    return Response::of_json(Value::object());
}

RepoName name_in_body(Call& call, const Value& body) {
    const auto type = body.optional_string("type").value_or("model");
    if (type != "kernel" && type != "model") {
        throw Refusal(400, fmt::format("this registry holds kernels and models, not `{}`", type));
    }
    const auto owner = body.optional_string("organization").value_or(call.require_token().name);
    return {type, RepoId::parse(owner + '/' + body.at("name").as_string())};
}

/// `huggingface_hub` sends `visibility`, and Hugging Face's Rust client sends `private`.
std::optional<bool> privacy_in_body(const Value& body) {
    const auto visibility = body.optional_string("visibility");
    if (!visibility) {
        return body.optional_bool("private");
    }
    if (visibility != "private" && visibility != "public") {
        throw Refusal(400, "`visibility` must be `public` or `private`");
    }
    return visibility == "private";
}

void claim_namespace(Call& call, Sql& sql, const std::string& owner) {
    if (is_local_namespace(sql, owner)) {
        return;
    }
    if (call.registry.mirror && !call.require_token().is_admin()) {
        throw Refusal(
            403, fmt::format("on a mirror, only an admin may create the namespace `{}`", owner));
    }
    if (has_mirrored_repos(sql, owner)) {
        throw Refusal(403,
                      fmt::format("the namespace `{}` is mirrored from upstream; `khub-registry "
                                  "namespace add` would make it local",
                                  owner),
                      "MirroredRepo");
    }
    add_namespace(sql, call.actor(), owner);
}

Response create_repo(Call& call) {
    const auto body = call.json();
    const auto name = name_in_body(call, body);
    const bool is_private = privacy_in_body(body).value_or(false);
    call.require_write_access(name.id.owner());
    const auto base = call.base_url();

    std::shared_ptr<const Repo> existing;
    call.registry.database.write([&](Sql& sql) {
        claim_namespace(call, sql, name.id.owner());
        existing = call.registry.repos.find(sql, name);
        if (!existing) {
            Editor editor(sql, call.registry.history, call.actor(),
                          insert_repo(sql, name, is_private));
            editor.record("repo.create", is_private ? "private" : "public");
            editor.create_ref("refs/heads/main", std::nullopt);
        }
    });
    const auto& real = existing ? existing->name : name;
    auto answer = Value::object({{"url", base + real.web_path()}, {"name", real.id.to_string()}});
    if (existing) {
        answer.set("error",
                   fmt::format("the {} `{}` already exists", real.type, real.id.to_string()));
    }
    return Response::of_json(answer, existing ? 409 : 200);
}

Response remove_repo(Call& call) {
    const auto name = name_in_body(call, call.json());
    // An admin may also delete a mirrored repository, which `writable_repo` would refuse.
    const auto repo =
        call.require_token().is_admin() ? call.readable_repo(name) : call.writable_repo(name);
    call.registry.database.write([&](Sql& sql) {
        delete_repo(sql, repo->id);
        audit(sql, call.actor(), "repo.delete", repo->name.to_string());
    });
    return done();
}

Response change_settings(Call& call) {
    const auto repo = call.writable_repo();
    const auto body = call.json();
    body.refuse_unknown_keys({"private", "visibility"});
    if (const auto is_private = privacy_in_body(body)) {
        call.registry.database.write([&](Sql& sql) {
            set_private(sql, repo->id, *is_private);
            audit(sql, call.actor(), "repo.visibility", repo->name.to_string(),
                  *is_private ? "private" : "public");
        });
    }
    return done();
}

Response create_branch(Call& call) {
    const auto repo = call.writable_repo();
    const auto body = call.json();
    std::optional<std::string> start = body.optional_string("startingPoint").value_or("main");
    if (body.optional_bool("emptyBranch") == true) {
        start.reset();
    }
    call.edit(*repo, [&](Editor& editor) {
        editor.create_ref(std::string(branch_prefix) + call.parameter("branch"), start,
                          body.optional_bool("overwrite") == true);
    });
    return done();
}

Response create_tag(Call& call) {
    const auto repo = call.writable_repo();
    const auto ref = std::string(tag_prefix) + call.json().at("tag").as_string();
    call.edit(*repo, [&](Editor& editor) { editor.create_ref(ref, call.parameter("revision")); });
    return done();
}

Response remove_ref(Call& call) {
    const auto tag = call.parameter("tag");
    const auto ref = tag.empty() ? std::string(branch_prefix) + call.parameter("branch")
                                 : std::string(tag_prefix) + tag;
    call.edit(*call.writable_repo(), [&](Editor& editor) { editor.remove_ref(ref); });
    return done();
}

/// `huggingface_hub` calls this route before it uploads a README. The registry reads nothing from a
/// card's YAML header, so every header is acceptable.
Response check_card(Call& call) {
    const auto body = call.json();
    if (!body.at("content").is_string()) {
        throw Refusal(400, "`content` must be a string");
    }
    return done();
}

}  // namespace

Routes repo_routes() {
    return {{"POST", "/api/repos/create", "create-repo", Gate::token, create_repo},
            {"DELETE", "/api/repos/delete", "delete-repo", Gate::token, remove_repo},
            {"PUT", "{api}/settings", "settings", Gate::token, change_settings},
            {"POST", "{api}/branch/{branch}", "branch", Gate::token, create_branch},
            {"DELETE", "{api}/branch/{branch}", "branch", Gate::token, remove_ref},
            {"POST", "{api}/tag/{revision}", "tag", Gate::token, create_tag},
            {"DELETE", "{api}/tag/{tag}", "tag", Gate::token, remove_ref},
            {"POST", "/api/validate-yaml", "check-card", Gate::reader, check_card}};
}

// Pull requests, which the Hub files under discussions.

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
