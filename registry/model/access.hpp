#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.hpp"
#include "common/units.hpp"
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
    /// Public: it names the token in lists and logs.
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
    /// The namespaces that the scopes name, or nothing if it may read all.
    [[nodiscard]] std::optional<Strings> readable_namespaces() const;
    /// `active`, `expired` or `revoked`.
    [[nodiscard]] std::string_view state() const;
};

struct NewToken {
    std::string id;
    /// Only its hash is stored.
    std::string secret;
};

/// Takes the name, scopes and expiry of `token`.
NewToken create_token(Sql& sql, const Actor& actor, const Token& token);
void revoke_token(Sql& sql, const Actor& actor, const std::string& id);
std::vector<Token> list_tokens(Sql& sql);

// These two find only active tokens.
std::optional<Token> find_token_by_secret(Sql& sql, std::string_view secret);
std::optional<Token> find_token_by_id(Sql& sql, std::string_view id);

}  // namespace khub::registry
