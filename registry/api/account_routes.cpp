// Routes for the caller's identity and rights, and for load balancers and monitoring.

#include <fmt/format.h>

#include "api/routes.hpp"

namespace khub::registry {
namespace {

Response whoami(Call& call) {
    const auto& token = call.require_token();
    constexpr std::string_view write = "write:";
    Strings writable = token.may_write("*") ? list_namespaces(call.registry.database) : Strings();
    for (const auto& scope : token.scopes) {
        if (scope.starts_with(write) && !token.may_write("*")) {
            writable.push_back(scope.substr(write.size()));
        }
    }
    Value organizations = Value::array();
    for (const auto& name : writable) {
        organizations.push_back(Value::object({{"name", name}, {"roleInOrg", "write"}}));
    }
    const bool writes = token.may_write("*") || !writable.empty();
    const auto access =
        Value::object({{"displayName", token.name}, {"role", writes ? "write" : "read"}});
    return Response::of_json(Value::object(
        {{"type", "user"},
         {"name", token.name},
         {"orgs", organizations},
         {"auth", Value::object({{"type", "access_token"}, {"accessToken", access}})}}));
}

bool has_visible_repo(Call& call, const std::string& owner) {
    Row parameters{to_lower(owner)};
    const auto visible = call.visibility().condition(parameters);
    return !call.registry.database
                .query(
                    fmt::format("SELECT 1 FROM repos WHERE owner_key = $1 AND {} LIMIT 1", visible),
                    parameters)
                .empty();
}

Response overview(Call& call) {
    const auto owner = call.parameter("owner");
    const bool is_local = is_local_namespace(call.registry.database, owner);
    if (!is_local && call.registry.mirror && RepoId::is_valid_part(owner)) {
        if (auto text = call.registry.mirror->overview(owner); !text.empty()) {
            return Response::of_text(std::move(text), "application/json");
        }
    }
    if (is_local && (call.may_read_private(owner) || has_visible_repo(call, owner))) {
        return Response::of_json(Value::object(
            {{"name", owner}, {"fullname", owner}, {"trustedKernelPublisher", true}}));
    }
    throw Refusal(404, fmt::format("there is no namespace `{}`", owner));
}

Response check_read(Call& call) {
    call.readable_repo();
    return Response::of_json(Value::object());
}

Response check_write(Call& call) {
    call.writable_repo();
    return Response::of_json(Value::object());
}

// The upstream hub is not checked, because a mirror still serves its copies while upstream is down.
Response health(Call& call) {
    call.registry.storage.check_reachable();
    return Response::of_text("ok\n", "text/plain");
}

Response metrics(Call& call) {
    return Response::of_text(call.registry.metrics.to_text(), "text/plain; version=0.0.4");
}

}  // namespace

Routes account_routes() {
    return {{"GET", "/api/whoami-v2", "whoami", Gate::token, whoami},
            {"GET", "/api/organizations/{owner}/overview", "overview", Gate::reader, overview},
            {"GET", "{api}/auth-check", "auth-check", Gate::reader, check_read},
            {"GET", "{api}/auth-check/write", "auth-check", Gate::token, check_write}};
}

Routes operator_routes() {
    return {{"GET", "/healthz", "health", Gate::open, health},
            {"GET", "/metrics", "metrics", Gate::reader, metrics}};
}

}  // namespace khub::registry
