#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.hpp"
#include "base/value.hpp"
#include "common/cache.hpp"
#include "common/units.hpp"
#include "format/spec.hpp"
#include "storage/database.hpp"

namespace khub::registry {

/// Who makes a change, as the audit log names them.
struct Actor {
    std::string name;
    std::string token_id;
    std::string address;
};

/// Adds to the audit log. Call it in the transaction that makes the change.
void audit(Sql& sql, const Actor& actor, std::string_view action, std::string_view subject,
           std::string_view detail = {});

struct Token {
    /// Not secret: it names the token in lists and logs.
    std::string id;
    std::string name;
    /// `admin`, `read:NAMESPACE` or `write:NAMESPACE`, in lower case; the namespace may be `*`.
    Strings scopes;
    Timestamp created_at = 0;
    /// 0 for never.
    Timestamp expires_at = 0;
    Timestamp revoked_at = 0;

    [[nodiscard]] bool is_admin() const;
    [[nodiscard]] bool may_write(std::string_view owner) const;
    [[nodiscard]] bool may_read(std::string_view owner) const;
    /// The namespaces that the scopes name, or nothing if the token may read all namespaces.
    [[nodiscard]] std::optional<Strings> readable_namespaces() const;
    /// `active`, `expired` or `revoked`.
    [[nodiscard]] std::string_view state() const;
};

struct NewToken {
    std::string id;
    /// Only the secret's hash is stored.
    std::string secret;
};

/// Takes the name, scopes and expiry of `token`.
NewToken create_token(Sql& sql, const Actor& actor, const Token& token);
void revoke_token(Sql& sql, const Actor& actor, const std::string& id);
std::vector<Token> list_tokens(Sql& sql);

// Both lookups find only active tokens.
std::optional<Token> find_token_by_secret(Sql& sql, std::string_view secret);
std::optional<Token> find_token_by_id(Sql& sql, std::string_view id);

inline constexpr std::string_view branch_prefix = "refs/heads/";
inline constexpr std::string_view tag_prefix = "refs/tags/";
inline constexpr std::string_view pull_request_prefix = "refs/pr/";
inline constexpr std::size_t max_repo_refs = 10'000;

/// What names a repository in a URL.
struct RepoName {
    /// `kernel` or `model`.
    std::string type;
    RepoId id;

    /// Lower case, because repository names are case-insensitive.
    [[nodiscard]] std::string key() const { return to_lower(id.to_string()); }
    [[nodiscard]] std::string web_path() const;
    /// `kernels/acme/gelu`.
    [[nodiscard]] std::string to_string() const;
};

/// A repository and its refs, at one moment.
struct Repo {
    /// Random, so that a new repository never inherits data from a deleted repository of that name.
    std::string id;
    RepoName name;
    bool is_private = false;
    /// What the upstream hub said of a mirrored repository; null for a local one.
    Value upstream_info;
    Timestamp created_at = 0;
    Timestamp modified_at = 0;
    /// When a mirror last asked upstream.
    Timestamp checked_at = 0;
    /// Grows with every change to this struct's fields.
    std::int64_t generation = 0;
    /// Each ref's commit, keyed by the ref's full name.
    std::map<std::string, std::string, std::less<>> refs;

    [[nodiscard]] bool is_mirrored() const { return !upstream_info.is_null(); }
    /// The full name of the branch, tag or pull request that `revision` means.
    [[nodiscard]] std::optional<std::string> find_ref(std::string_view revision) const;
};

/// Finds a repository with one small query, and caches the rest of its data until it changes.
class Repos {
public:
    /// nullptr when there is none.
    std::shared_ptr<const Repo> find(Sql& sql, const RepoName& name);

private:
    Cache<Repo> cache_{std::size_t{16} << 20};
};

/// Throws a 404 if the repository has been deleted.
Repo load_repo(Sql& sql, const std::string& id);

// The next four functions change the database, so call them inside `Database::write`.

/// Adds a repository without refs, and returns its id.
std::string insert_repo(Sql& sql, const RepoName& name, bool is_private);
void delete_repo(Sql& sql, const std::string& id);
void set_private(Sql& sql, const std::string& id, bool is_private);
/// Adds or moves each of these refs, or deletes it if its commit is "".
void set_refs(Sql& sql, const std::string& repo_id, const decltype(Repo::refs)& refs);

/// A model's URL begins with its namespace, so some names would collide with routes.
bool is_reserved_namespace(std::string_view owner);
/// Whether the namespace was created on this registry, and so is never looked up upstream.
bool is_local_namespace(Sql& sql, std::string_view owner);
bool has_mirrored_repos(Sql& sql, std::string_view owner);
/// Makes the namespace local, and forgets whatever was mirrored under its name.
void add_namespace(Sql& sql, const Actor& actor, const std::string& owner);
Strings list_namespaces(Sql& sql);

}  // namespace khub::registry
