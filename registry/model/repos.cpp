#include "model/repos.hpp"

#include "base/encoding.hpp"
#include "base/hash.hpp"
#include "base/json.hpp"
#include "common/refusal.hpp"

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

std::string RepoName::web_path() const {
    return '/' + (type == "model" ? id.to_string() : to_string());
}

std::string RepoName::to_string() const {
    return type + "s/" + id.to_string();
}

std::optional<std::string> Repo::find_ref(std::string_view revision) const {
    for (const std::string_view prefix : {branch_prefix, tag_prefix, std::string_view()}) {
        auto ref = std::string(prefix).append(revision == "HEAD" ? "main" : revision);
        if (refs.contains(ref)) {
            return ref;
        }
    }
    return std::nullopt;
}

std::shared_ptr<const Repo> Repos::find(Sql& sql, const RepoName& name) {
    const auto rows =
        sql.query("SELECT id, generation FROM repos WHERE type = $1 AND repo_key = $2",
                  {name.type, name.key()});
    if (rows.empty()) {
        return nullptr;
    }
    if (auto known = cache_.find(rows[0][0].text + rows[0][1].text)) {
        return known;
    }
    auto repo = load_repo(sql, rows[0][0].text);
    auto key = repo.id + std::to_string(repo.generation);
    const auto bytes = 1024 + 256 * repo.refs.size();
    return cache_.add(std::move(key), std::move(repo), bytes);
}

Repo load_repo(Sql& sql, const std::string& id) {
    // Read in one statement, so that the refs match the generation.
    const auto rows = sql.query(
        "SELECT type, name, private, upstream_info, created_at, modified_at, checked_at, "
        "generation, ref, commit_id FROM repos LEFT JOIN refs ON repo_id = id WHERE id = $1",
        {id});
    if (rows.empty()) {
        throw Refusal(404, "the repository has been deleted", "RepoNotFound");
    }
    const auto& first = rows[0];
    Repo repo{.id = id,
              .name = {first[0].text, RepoId::parse(first[1].text)},
              .is_private = first[2].flag(),
              .upstream_info = first[3].text.empty()
                                   ? Value()
                                   : parse_json(first[3].text, "upstream's description"),
              .created_at = first[4].integer(),
              .modified_at = first[5].integer(),
              .checked_at = first[6].integer(),
              .generation = first[7].integer(),
              .refs = {}};
    for (const auto& row : rows) {
        if (!row[8].text.empty()) {
            repo.refs.emplace(row[8].text, row[9].text);
        }
    }
    return repo;
}

std::string insert_repo(Sql& sql, const RepoName& name, bool is_private) {
    auto id = random_hex(12);
    sql.query(
        "INSERT INTO repos (id, type, repo_key, owner_key, name, private, upstream_info, "
        "created_at, modified_at, checked_at, generation) "
        "VALUES ($1, $2, $3, $4, $5, $6, '', $7, $7, 0, 0)",
        {id, name.type, name.key(), to_lower(name.id.owner()), name.id.to_string(), is_private,
         now()});
    return id;
}

void delete_repo(Sql& sql, const std::string& id) {
    sql.query("DELETE FROM repos WHERE id = $1", {id});
}

void set_private(Sql& sql, const std::string& id, bool is_private) {
    sql.query("UPDATE repos SET private = $1, generation = generation + 1 WHERE id = $2",
              {is_private, id});
}

void set_refs(Sql& sql, const std::string& repo_id, const decltype(Repo::refs)& refs) {
    for (const auto& [ref, commit] : refs) {
        if (commit.empty()) {
            sql.query("DELETE FROM refs WHERE repo_id = $1 AND ref = $2", {repo_id, ref});
        } else {
            sql.query(
                "INSERT INTO refs VALUES ($1, $2, $3) "
                "ON CONFLICT (repo_id, ref) DO UPDATE SET commit_id = excluded.commit_id",
                {repo_id, ref, commit});
        }
    }
    if (sql.query("SELECT COUNT(*) FROM refs WHERE repo_id = $1", {repo_id})[0][0].size() >
        max_repo_refs) {
        throw Refusal(400, fmt::format("a repository may have up to {} branches, tags and pull "
                                       "requests",
                                       max_repo_refs));
    }
    sql.query(
        "UPDATE repos SET generation = generation + 1, indexed = 0, modified_at = $1 WHERE id = $2",
        {now(), repo_id});
}

bool is_reserved_namespace(std::string_view owner) {
    return owner == "api" || owner == "kernels" || owner == "models" || owner == "datasets" ||
           owner == "spaces";
}

bool is_local_namespace(Sql& sql, std::string_view owner) {
    return !sql.query("SELECT 1 FROM namespaces WHERE owner_key = $1", {to_lower(owner)}).empty();
}

bool has_mirrored_repos(Sql& sql, std::string_view owner) {
    return !sql.query("SELECT 1 FROM repos WHERE owner_key = $1 AND upstream_info <> '' LIMIT 1",
                      {to_lower(owner)})
                .empty();
}

void add_namespace(Sql& sql, const Actor& actor, const std::string& owner) {
    const auto key = to_lower(owner);
    if (!RepoId::is_valid_part(owner) || is_reserved_namespace(key)) {
        throw Error(Errc::invalid_input, fmt::format("`{}` cannot be a namespace", owner));
    }
    if (is_local_namespace(sql, key)) {
        return;
    }
    // Delete mirrored repositories, or they would be trusted like everything in a local namespace.
    sql.query("DELETE FROM repos WHERE owner_key = $1 AND upstream_info <> ''", {key});
    sql.query("DELETE FROM upstream_namespaces WHERE owner_key = $1", {key});
    sql.query("INSERT INTO namespaces VALUES ($1, $2)", {key, owner});
    audit(sql, actor, "namespace.create", owner);
}

Strings list_namespaces(Sql& sql) {
    Strings names;
    for (const auto& row : sql.query("SELECT name FROM namespaces ORDER BY owner_key")) {
        names.push_back(row[0].text);
    }
    return names;
}

}  // namespace khub::registry
