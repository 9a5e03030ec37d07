#include "model/access.hpp"

#include <fmt/format.h>

#include "base/encoding.hpp"
#include "base/error.hpp"
#include "base/hash.hpp"
#include "format/repo_id.hpp"

namespace khub::registry {
namespace {

constexpr std::string_view secret_prefix = "khub_";

std::vector<Token> select_tokens(Sql& sql, std::string_view condition, const Row& parameters) {
    std::vector<Token> tokens;
    const auto statement = fmt::format(
        "SELECT id, name, scopes, created_at, expires_at, revoked_at FROM tokens {}", condition);
    for (const auto& row : sql.query(statement, parameters)) {
        tokens.push_back({row[0].text, row[1].text, split(row[2].text, ' '), row[3].integer(),
                          row[4].integer(), row[5].integer()});
    }
    return tokens;
}

std::optional<Token> first_active(const std::vector<Token>& tokens) {
    if (tokens.empty() || tokens.front().state() != "active") {
        return std::nullopt;
    }
    return tokens.front();
}

std::string namespace_of(const std::string& scope) {
    return scope.substr(scope.find(':') + 1);
}

bool grants(const Strings& scopes, const std::string& right, std::string_view owner) {
    return contains(scopes, right + ":*") || contains(scopes, right + ':' + to_lower(owner));
}

}  // namespace

void audit(Sql& sql, const Actor& actor, std::string_view action, std::string_view subject,
           std::string_view detail) {
    sql.query(
        "INSERT INTO audit VALUES "
        "((SELECT COALESCE(MAX(id), 0) + 1 FROM audit), $1, $2, $3, $4, $5, $6, $7)",
        {now(), actor.name, actor.token_id, actor.address, action, subject, detail});
}

bool Token::is_admin() const {
    return contains(scopes, "admin");
}

bool Token::may_write(std::string_view owner) const {
    return is_admin() || grants(scopes, "write", owner);
}

bool Token::may_read(std::string_view owner) const {
    return may_write(owner) || grants(scopes, "read", owner);
}

std::optional<Strings> Token::readable_namespaces() const {
    if (may_read("*")) {
        return std::nullopt;
    }
    Strings names;
    for (const auto& scope : scopes) {
        add_unique(names, namespace_of(scope));
    }
    return names;
}

std::string_view Token::state() const {
    if (revoked_at != 0) {
        return "revoked";
    }
    return expires_at != 0 && expires_at <= now() ? "expired" : "active";
}

NewToken create_token(Sql& sql, const Actor& actor, const Token& token) {
    if (!RepoId::is_valid_part(token.name)) {
        throw Error(Errc::usage, fmt::format("`{}` cannot be a token's name", token.name))
            .with_hint("use letters, digits, `-`, `_` and `.`");
    }
    for (const auto& scope : token.scopes) {
        const auto name = namespace_of(scope);
        if (name != "*" && !RepoId::is_valid_part(name)) {
            throw Error(Errc::usage, fmt::format("`{}` is not a namespace", name))
                .with_hint("give the part before the `/` of a repository's name, or `*` for all");
        }
    }
    // The secret is random and long, so a fast unsalted hash is enough to protect it.
    NewToken created{random_hex(6), std::string(secret_prefix) + random_hex(24)};
    const auto scopes = to_lower(join(token.scopes, " "));
    sql.query(
        "INSERT INTO tokens VALUES ($1, $2, $3, $4, $5, $6, 0)",
        {created.id, sha256_hex(created.secret), token.name, scopes, now(), token.expires_at});
    audit(sql, actor, "token.create", created.id, token.name + ' ' + scopes);
    return created;
}

void revoke_token(Sql& sql, const Actor& actor, const std::string& id) {
    const auto tokens = select_tokens(sql, "WHERE id = $1", {id});
    if (tokens.empty()) {
        throw Error(Errc::usage, "no token has that id")
            .with_hint("`khub-registry token list` shows the ids");
    }
    if (tokens.front().revoked_at == 0) {
        sql.query("UPDATE tokens SET revoked_at = $1 WHERE id = $2", {now(), id});
        audit(sql, actor, "token.revoke", id, tokens.front().name);
    }
}

std::vector<Token> list_tokens(Sql& sql) {
    return select_tokens(sql, "ORDER BY created_at, id", {});
}

std::optional<Token> find_token_by_secret(Sql& sql, std::string_view secret) {
    if (!secret.starts_with(secret_prefix)) {
        return std::nullopt;
    }
    return first_active(select_tokens(sql, "WHERE hash = $1", {sha256_hex(secret)}));
}

std::optional<Token> find_token_by_id(Sql& sql, std::string_view id) {
    return first_active(select_tokens(sql, "WHERE id = $1", {id}));
}

}  // namespace khub::registry
