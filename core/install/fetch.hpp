#pragma once

#include <functional>
#include <future>
#include <memory>
#include <optional>
#include <string>

#include "hub/hub.hpp"
#include "install/services.hpp"
#include "store/staging.hpp"
#include "store/store.hpp"

namespace khub {

/// Checks a staged build against the hashes and the signer in `expected`, against its own digest
/// and against the trust policy. Returns it with the needs and the signer that its files give,
/// ready for `Staging::commit`. Throws `Errc::integrity` or `Errc::untrusted`.
Build verify_staged(Services& services, const Release& release, const Build& expected,
                    const StagedBuild& staged);

/// The listing of one build's files, asked for before it is certain that they are wanted.
class BuildListing {
public:
    BuildListing(const Hub& hub, const Release& release, const std::string& variant);

    [[nodiscard]] const BuildKey& key() const { return key_; }
    /// Hands each page to `take` as it comes. Paths are relative to the build.
    void read(std::function<void(const std::vector<RepoFile>&)> take);

private:
    BuildKey key_;
    std::shared_ptr<std::function<void(const std::vector<RepoFile>&)>> take_;
    std::future<HubTree> tree_;
};

struct FetchOptions {
    std::optional<std::string> hub_name;
    BuildUse use;
    /// Takes the place of the hub.
    std::optional<fs::path> local_folder;
    /// These save requests where they were already made.
    std::optional<std::string> metadata;
    BuildListing* listing = nullptr;
    /// Sees the verified build, before it enters the store if it is new, and may turn it down.
    std::function<bool(const fs::path& folder, const Build&)> accept;
};

struct Fetched {
    /// Absent if the build was turned down.
    std::optional<Receipt> receipt;
    /// False if it was already in the store.
    bool is_new = false;
};

/// `fetch_build`, with more to choose.
Fetched fetch_with(Services& services, const Release& release, const Build& expected,
                   const FetchOptions& options);

/// Throws `Errc::integrity`, with both values, where `expected` has a hash that `actual` differs
/// from.
void require_expected_hashes(const Release& release, const Build& expected, const Build& actual);

/// Brings one build into the store, verified but not judged, unless it is there and intact.
/// Safe to call from many threads.
Receipt fetch_build(Services& services, const std::optional<std::string>& hub_name,
                    const Release& release, const Build& build, const BuildUse& use);

/// For a build, named by `subject`, that is in the cache without a receipt while khub is offline.
Error unverified_offline_error(std::string_view subject);

}  // namespace khub
