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
    /// What clients call it; by default, what each request's `Host` says.
    std::string public_url;
    bool uses_tls = false;
    /// Every repository counts as private.
    bool is_private = false;
    std::optional<MirrorOptions> mirror;
    /// What pages check keyless signatures against.
    sigstore::TrustedRoot trusted_root;

    std::uint64_t max_file_bytes = std::uint64_t{8} << 30;
    /// A commit's whole body, with its inline files in base64.
    std::uint64_t max_commit_bytes = std::uint64_t{16} << 30;
    /// Any other request's body.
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
    /// Throws `RevisionNotFound`.
    std::shared_ptr<const Snapshot> snapshot(const Repo& repo, std::string_view revision);
    /// The mirror, if it is what keeps this repository; else nullptr.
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
    /// The memory that the large bodies of requests without a token hold.
    std::atomic<std::uint64_t> anonymous_body_bytes{0};
    Cache<CachedAnswer> answers{std::size_t{16} << 20};
    /// Recent packs, as files in the staging folder.
    Cache<StagedFile> packs{std::size_t{256} << 20};
    Compressor compressor{storage};
    /// nullptr without an upstream.
    std::unique_ptr<Mirror> mirror;
};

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
