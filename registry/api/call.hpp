#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "api/registry.hpp"
#include "http/message.hpp"
#include "model/changes.hpp"

namespace khub::registry {

inline constexpr std::size_t max_page_entries = 1000;

/// A request as its route sees it. Every decision on who may see or change what is made here.
class Call {
public:
    Call(Registry& owner, Request sent) : registry(owner), request(std::move(sent)) {}

    Registry& registry;
    const Request request;
    Form query;
    /// What the route's pattern matched, by name.
    std::vector<std::pair<std::string_view, std::string>> parameters;
    /// Empty for a route that streams its body.
    std::string body;

    /// "" if the pattern has none of that name.
    [[nodiscard]] std::string parameter(std::string_view name) const;
    /// The body; an empty one counts as `{}`.
    [[nodiscard]] Value json() const;
    /// This registry's URL as the client knows it, without a final slash.
    [[nodiscard]] std::string base_url() const;
    /// The query's `limit`, within bounds.
    [[nodiscard]] std::size_t page_size(std::size_t fallback = max_page_entries) const;
    /// The header that leads to the next page: this URL with one field changed.
    [[nodiscard]] Headers::value_type next_link(std::string_view field, std::size_t value) const;

    /// Nothing for an unknown token too: clients send their tokens for other hubs everywhere.
    const std::optional<Token>& token();
    /// Throws a 401.
    const Token& require_token();
    /// For a signed URL, which stands for the token that asked for it.
    void act_as(Token token);
    Actor actor();
    /// The token's name, if anything has needed the token; else "".
    [[nodiscard]] std::string known_user() const;

    Visibility visibility();
    bool may_read_private(std::string_view owner);
    /// Throws a 401 or 403.
    void require_write_access(std::string_view owner);

    /// From the parameters `type`, `owner` and `name`.
    [[nodiscard]] RepoName repo_name() const;
    /// Answers alike for a missing repository and a hidden one.
    std::shared_ptr<const Repo> readable_repo(const RepoName& name);
    std::shared_ptr<const Repo> readable_repo() { return readable_repo(repo_name()); }
    std::shared_ptr<const Repo> writable_repo(const RepoName& name);
    std::shared_ptr<const Repo> writable_repo() { return writable_repo(repo_name()); }

    /// Changes a repository in one transaction.
    void edit(const Repo& repo, const std::function<void(Editor&)>& work);

private:
    [[nodiscard]] std::string offered_secret() const;

    std::optional<Token> token_;
    bool token_known_ = false;
};

}  // namespace khub::registry
