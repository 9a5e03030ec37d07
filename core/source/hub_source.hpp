#pragma once

#include <future>
#include <mutex>

#include "hub/hub.hpp"
#include "source/services.hpp"
#include "source/source.hpp"

namespace khub {

/// The kernels of one hub. `Services::hub_source` gives it. Making one opens nothing.
class HubSource : public Source {
public:
    HubSource(Services& services, HubSetting setting);
    ~HubSource() override;

    [[nodiscard]] bool is_remote() const override { return true; }
    [[nodiscard]] std::string endpoint() const override { return setting_.endpoint; }
    Listing list(const Requirement& requirement, Detail detail) override;
    KnownRelease read(const Release& release, const Reading& reading) override;
    void identify(Release& release, Build& build) override;
    /// Offline, it takes the files that another program left in the cache.
    void supply(const Release& release, const Build& build,
                const std::optional<std::string>& metadata, Staging& staging) override;

    /// The client, with this hub's token.
    const Hub& hub();
    /// Asks for a repository's advisories, which the cache then keeps. If they cannot be read,
    /// those that it has stand in.
    std::future<Advisories> request_advisories(const RepoId& repo);
    /// Whether the hub marks the owner as a trusted publisher. It is asked once in a run.
    std::shared_future<bool> publisher_mark(const std::string& owner);

private:
    class FileListing;
    /// Takes the listing that `read` started, if it did.
    std::unique_ptr<FileListing> list_files_of(const BuildKey& key);
    void add_files(const Release& release, const Build& build,
                   const std::optional<std::string>& metadata, Staging& staging);

    Services& services_;
    HubSetting setting_;
    std::mutex mutex_;
    std::optional<Hub> hub_;
    std::map<std::string, std::shared_future<bool>> marks_;
    /// The repositories whose advisories were asked for in this run.
    std::map<RepoId, Advisories> yanks_;
    /// By repository: the commit of `main`, and where that says the kernel has moved.
    std::map<RepoId, std::pair<std::string, std::optional<Redirect>>> mains_;
    std::map<BuildKey, std::unique_ptr<FileListing>> early_listings_;
};

}  // namespace khub
