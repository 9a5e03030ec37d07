#pragma once

#include <future>
#include <mutex>

#include "hub/hub.hpp"
#include "source/services.hpp"
#include "source/source.hpp"

namespace khub {

/// The kernels of one hub, obtained from `Services::hub_source`. Construction makes no connection.
class HubSource : public Source {
public:
    HubSource(Services& services, HubSetting setting);
    ~HubSource() override;

    [[nodiscard]] bool is_remote() const override { return true; }
    [[nodiscard]] std::string endpoint() const override { return setting_.endpoint; }
    Listing list(const Requirement& requirement, Detail detail) override;
    KnownRelease read(const Release& release, const Reading& reading) override;
    void identify(Release& release, Build& build) override;
    /// When offline, uses the files that another program left in the cache.
    void supply(const Release& release, const Build& build,
                const std::optional<std::string>& metadata, Staging& staging) override;

    /// The client, with this hub's token.
    const Hub& hub();
    /// Requests a repository's advisories and saves them in the cache. If the hub's file cannot be
    /// parsed, returns the cached advisories.
    std::future<Advisories> request_advisories(const RepoId& repo);
    /// Whether the hub marks the owner as a trusted publisher. The hub is asked once per owner and
    /// run.
    std::shared_future<bool> publisher_mark(const std::string& owner);

private:
    class FileListing;
    /// Returns the listing that `read` started early, or else starts a listing.
    std::unique_ptr<FileListing> list_files_of(const BuildKey& key);
    void add_files(const Release& release, const Build& build,
                   const std::optional<std::string>& metadata, Staging& staging);

    Services& services_;
    HubSetting setting_;
    std::mutex mutex_;
    std::optional<Hub> hub_;
    std::map<std::string, std::shared_future<bool>> marks_;
    /// Has an entry for each repository whose advisories were requested in this run.
    std::map<RepoId, Advisories> yanks_;
    /// For each repository, the commit of `main` and the redirect that this commit declares, if
    /// any.
    std::map<RepoId, std::pair<std::string, std::optional<Redirect>>> mains_;
    /// The variants of each commit, where the hub told them along with its refs.
    std::map<std::pair<RepoId, std::string>, Strings> variants_;
    std::map<BuildKey, std::unique_ptr<FileListing>> early_listings_;
};

}  // namespace khub
