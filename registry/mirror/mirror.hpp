#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "hub/hub.hpp"
#include "mirror/downloads.hpp"
#include "model/history.hpp"

namespace khub::registry {

/// Lets concurrent callers with the same key share one run of `work`, including its exception.
class SingleFlight {
public:
    void run(const std::string& key, const std::function<void()>& work) {
        std::packaged_task<void()> task(work);
        std::unique_lock lock(mutex_);
        const auto [flight, leads] = flights_.try_emplace(key, task.get_future());
        const auto outcome = flight->second;
        lock.unlock();
        if (leads) {
            task();
            const std::lock_guard again(mutex_);
            flights_.erase(key);
        }
        outcome.get();
    }

private:
    std::mutex mutex_;
    std::map<std::string, std::shared_future<void>> flights_;
};

struct MirrorOptions {
    std::string upstream;
    /// The mirror's own token. Clients' tokens are never sent upstream, only the names they ask
    /// for.
    std::string token;
    std::chrono::milliseconds refresh = std::chrono::minutes(5);
};

/// Copies what clients request from an upstream hub. While upstream is failing, each call answers
/// from the local copy if it can, and otherwise throws a 502.
class Mirror {
public:
    Mirror(const MirrorOptions& options, Storage& storage, Compressor& compressor, Repos& repos,
           History& history, Metrics& metrics);

    /// Returns nullptr if the repository exists neither here nor upstream.
    std::shared_ptr<const Repo> find_repo(const RepoName& name);
    /// Fetches the commit's listing if need be. Throws `RevisionNotFound`.
    std::shared_ptr<const Snapshot> snapshot(const Repo& repo, const std::string& revision);
    std::shared_ptr<Download> download(const Repo& repo, const std::string& commit,
                                       const RepoFile& file);
    Downloads& downloads() { return downloads_; }

    /// Upstream's JSON description of a namespace, or "" if upstream has none.
    std::string overview(const std::string& owner);

    // The results of these two calls are not stored, so they are empty while upstream is failing.
    std::vector<HubRepoInfo> search(const std::string& type, const std::string& words,
                                    const std::string& owner, std::size_t limit);
    std::optional<HttpResponse> commits(const Repo& repo, const std::string& commit,
                                        std::size_t page, std::size_t limit);

    /// Whether upstream's description marks a repository as private or gated, so that anonymous
    /// clients must not see it.
    [[nodiscard]] bool is_restricted(const Value& info) const;

private:
    [[nodiscard]] Hub hub_for(const std::string& type) const;
    [[nodiscard]] bool is_fresh(Timestamp checked_at) const;
    [[nodiscard]] std::string absence_key(const RepoName& name) const;
    /// Runs `work` once for all concurrent callers with this key. With `has_copy`, a failure is
    /// only logged, and `work` is skipped for a while after a network failure.
    void ask(const std::string& key, bool has_copy, const std::function<void()>& work);

    void refresh_repo(const RepoName& name);
    void save_repo(const RepoName& name, const Value& info, const HubRefs& refs);
    void hide_repo(const RepoName& name);
    void fetch_commit(const Repo& repo, const std::string& commit);

    Timestamp refresh_;
    Storage& storage_;
    Repos& repos_;
    History& history_;
    Metrics& metrics_;
    Reporter silent_;
    HttpClient client_;
    /// Files use a separate client, so that large downloads cannot delay listings.
    HttpClient file_client_;
    Hub hub_;
    SingleFlight flights_;
    Cache<bool> absent_{std::size_t{2} << 20};
    std::atomic<Timestamp> resting_until_{0};
    Downloads downloads_;
};

}  // namespace khub::registry
