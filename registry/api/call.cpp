#include "api/call.hpp"

#include <algorithm>
#include <cctype>

#include "base/encoding.hpp"
#include "base/json.hpp"

namespace khub::registry {

Registry::Registry(RegistryOptions settings)
    : options(std::move(settings)),
      storage(options.storage, Storage::IfAbsent::create),
      database(storage.database()),
      upload_key(storage.setting("upload-key", random_hex(32))),
      index(storage, history, kernels) {
    if (options.mirror) {
        mirror =
            std::make_unique<Mirror>(*options.mirror, storage, compressor, repos, history, metrics);
    }
}

std::shared_ptr<const Repo> Registry::find_repo(const RepoName& name) {
    return mirror ? mirror->find_repo(name) : repos.find(database, name);
}

std::shared_ptr<const Snapshot> Registry::snapshot(const Repo& repo, std::string_view revision) {
    return mirror_of(repo) != nullptr ? mirror->snapshot(repo, std::string(revision))
                                      : history.at(database, repo, revision);
}

std::string Call::parameter(std::string_view name) const {
    for (const auto& [key, value] : parameters) {
        if (key == name) {
            return value;
        }
    }
    return {};
}

Value Call::json() const {
    return body.empty() ? Value::object() : parse_json(body, "the request");
}

std::string Call::base_url() const {
    if (!registry.options.public_url.empty()) {
        return registry.options.public_url;
    }
    const auto host = request.header("host");
    const auto is_allowed = [](unsigned char c) {
        return std::isalnum(c) != 0 || c == '.' || c == '-' || c == '_' || c == ':' || c == '[' ||
               c == ']';
    };
    if (host.empty() || !std::ranges::all_of(host, is_allowed)) {
        throw Refusal(400, "the request needs a valid `Host` header");
    }
    return (registry.options.uses_tls ? "https://" : "http://") + std::string(host);
}

std::size_t Call::page_size(std::size_t fallback) const {
    return std::max<std::size_t>(query.number("limit", fallback, max_page_entries), 1);
}

Headers::value_type Call::next_link(std::string_view field, std::size_t value) const {
    return {"Link",
            fmt::format("<{}{}?{}>; rel=\"next\"", base_url(), percent_encode(request.path, "/%"),
                        query.with(field, std::to_string(value)))};
}

std::string Call::offered_secret() const {
    const auto header = request.header("authorization");
    const auto space = std::min(header.find(' '), header.size());
    const auto scheme = to_lower(header.substr(0, space));
    const auto value = trim(header.substr(space));
    // A browser sends a saved password automatically, even when another site makes it post (CSRF),
    // so Basic authentication is accepted only for reads.
    if (scheme == "basic" && request.only_reads()) {
        const auto pair = from_base64(value);
        return pair ? pair->substr(pair->find(':') + 1) : "";
    }
    return scheme == "bearer" ? std::string(value) : "";
}

const std::optional<Token>& Call::token() {
    if (!token_known_) {
        token_ = find_token_by_secret(registry.database, offered_secret());
        token_known_ = true;
    }
    return token_;
}

const Token& Call::require_token() {
    if (!token()) {
        // `huggingface_hub` recognizes a bad token by these exact words.
        throw Refusal(401, request.header("authorization").empty()
                               ? "this needs a token"
                               : "Invalid credentials in Authorization header");
    }
    return *token_;
}

void Call::act_as(Token token) {
    token_ = std::move(token);
    token_known_ = true;
}

Actor Call::actor() {
    const auto& acting = require_token();
    return {acting.name, acting.id, request.address};
}

std::string Call::known_user() const {
    return token_ ? token_->name : "";
}

Visibility Call::visibility() {
    return {!registry.options.is_private, token() ? token_->readable_namespaces() : Strings()};
}

bool Call::may_read_private(std::string_view owner) {
    return token() && token_->may_read(owner);
}

void Call::require_write_access(std::string_view owner) {
    if (!require_token().may_write(owner)) {
        throw Refusal(403, fmt::format("the token `{}` may not write to the namespace `{}`",
                                       token_->name, owner));
    }
}

RepoName Call::repo_name() const {
    return {parameter("type") == "kernels" ? "kernel" : "model",
            RepoId::parse(parameter("owner") + '/' + parameter("name"))};
}

std::shared_ptr<const Repo> Call::readable_repo(const RepoName& name) {
    const auto& owner = name.id.owner();
    if (!registry.options.is_private || may_read_private(owner)) {
        auto repo = registry.find_repo(name);
        if (repo && (!repo->is_private || may_read_private(owner))) {
            return repo;
        }
    }
    throw Refusal(token() ? 404 : 401,
                  fmt::format("there is no {} `{}`, or it needs {} token", name.type,
                              name.id.to_string(), token() ? "another" : "a"),
                  "RepoNotFound");
}

std::shared_ptr<const Repo> Call::writable_repo(const RepoName& name) {
    require_token();
    auto repo = readable_repo(name);
    require_write_access(name.id.owner());
    if (repo->is_mirrored()) {
        throw Refusal(403,
                      fmt::format("`{}` is mirrored from upstream, and cannot be changed here",
                                  name.id.to_string()),
                      "MirroredRepo");
    }
    return repo;
}

void Call::edit(const Repo& repo, const std::function<void(Editor&)>& work) {
    const auto acting = actor();
    registry.database.write([&](Sql& sql) {
        Editor editor(sql, registry.history, acting, repo.id);
        work(editor);
    });
}

}  // namespace khub::registry
