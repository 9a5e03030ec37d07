#pragma once

#include <memory>
#include <optional>
#include <string>

#include "common/metrics.hpp"
#include "mirror/mirror.hpp"
#include "model/search.hpp"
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
    /// nullptr without an upstream.
    std::unique_ptr<Mirror> mirror;
};

}  // namespace khub::registry
