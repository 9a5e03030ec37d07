#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "common/log.hpp"
#include "http/message.hpp"
#include "mirror/mirror.hpp"
#include "model/changes.hpp"
#include "model/search.hpp"
#include "storage/compressor.hpp"
#include "trust/sigstore/trusted_root.hpp"

namespace khub::registry {

struct RegistryOptions {
    StorageOptions storage;
    /// The registry's URL as clients see it. If empty, each request's `Host` header is used.
    std::string public_url;
    bool uses_tls = false;
    /// Every repository counts as private.
    bool is_private = false;
    std::optional<MirrorOptions> mirror;
    /// The Sigstore root against which the web pages check keyless signatures.
    sigstore::TrustedRoot trusted_root;

    std::uint64_t max_file_bytes = std::uint64_t{8} << 30;
    /// The limit on a commit's whole body, including its inline files in base64.
    std::uint64_t max_commit_bytes = std::uint64_t{16} << 30;
    /// The limit on any other request's body.
    std::uint64_t max_request_bytes = std::uint64_t{4} << 20;
    /// A larger LFS file is uploaded in parts of this size.
    std::uint64_t part_bytes = std::uint64_t{64} << 20;
};

/// An answer that is the same for everyone who may see it.
struct CachedAnswer {
    std::string json;
    /// Where the next page starts, or 0.
    std::size_t next = 0;
};

/// What all requests share. Any thread may use it.
struct Registry {
    explicit Registry(RegistryOptions settings);

    /// nullptr when there is none.
    std::shared_ptr<const Repo> find_repo(const RepoName& name);
    /// Throws a `RevisionNotFound` refusal for an unknown revision.
    std::shared_ptr<const Snapshot> snapshot(const Repo& repo, std::string_view revision);
    /// The mirror if this repository is mirrored; otherwise nullptr.
    [[nodiscard]] Mirror* mirror_of(const Repo& repo) const {
        return repo.is_mirrored() ? mirror.get() : nullptr;
    }

    const RegistryOptions options;
    Storage storage;
    Database& database;
    /// Signs upload URLs.
    const std::string upload_key;
    Repos repos;
    History history;
    KernelReader kernels;
    SearchIndex index;
    Metrics metrics;
    /// The memory currently held by large request bodies that came without a token.
    std::atomic<std::uint64_t> anonymous_body_bytes{0};
    Cache<CachedAnswer> answers{std::size_t{16} << 20};
    /// Recent packs, as files in the staging folder.
    Cache<StagedFile> packs{std::size_t{256} << 20};
    Compressor compressor{storage};
    /// nullptr without an upstream.
    std::unique_ptr<Mirror> mirror;
};

inline constexpr std::size_t max_page_entries = 1000;

/// A request as its route handler sees it. All access decisions are made in this class.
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

    /// Returns "" if the route's pattern has no parameter of that name.
    [[nodiscard]] std::string parameter(std::string_view name) const;
    /// The body parsed as JSON. An empty body counts as `{}`.
    [[nodiscard]] Value json() const;
    /// This registry's URL as the client knows it, without a final slash.
    [[nodiscard]] std::string base_url() const;
    /// The query's `limit`, within bounds.
    [[nodiscard]] std::size_t page_size(std::size_t fallback = max_page_entries) const;
    /// The `Link` header for the next page: this request's URL with one query field changed.
    [[nodiscard]] Headers::value_type next_link(std::string_view field, std::size_t value) const;

    /// The caller's token. An unknown token counts as no token, because clients often send a token
    /// that is meant for another hub.
    const std::optional<Token>& token();
    /// Throws a 401 if the caller has no valid token.
    const Token& require_token();
    /// Treats the call as made with `token`. Used for a signed URL, which stands for the token that
    /// requested it.
    void act_as(Token token);
    Actor actor();
    /// The token's name if the token has already been looked up; otherwise "".
    [[nodiscard]] std::string known_user() const;

    Visibility visibility();
    bool may_read_private(std::string_view owner);
    /// Throws a 401 or 403.
    void require_write_access(std::string_view owner);

    /// From the parameters `type`, `owner` and `name`.
    [[nodiscard]] RepoName repo_name() const;
    /// Throws the same refusal for a missing repository and a hidden one, so that private names do
    /// not leak.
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
