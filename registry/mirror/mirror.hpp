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

/// Lets callers that want the same thing at the same time share one try, and its failure.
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
    /// The mirror's own. Nothing of a client's request is sent upstream but names.
    std::string token;
    std::chrono::milliseconds refresh = std::chrono::minutes(5);
};

/// Copies from an upstream hub what clients ask for. While upstream fails, each call answers from
/// the copy if it can, and else throws a 502.
class Mirror {
public:
    Mirror(const MirrorOptions& options, Storage& storage, Compressor& compressor, Repos& repos,
           History& history, Metrics& metrics);

    /// nullptr if there is none, here or upstream.
    std::shared_ptr<const Repo> find_repo(const RepoName& name);
    /// Fetches the commit's listing if need be. Throws `RevisionNotFound`.
    std::shared_ptr<const Snapshot> snapshot(const Repo& repo, const std::string& revision);
    std::shared_ptr<Download> download(const Repo& repo, const std::string& commit,
                                       const RepoFile& file);
    Downloads& downloads() { return downloads_; }

    /// Upstream's description of a namespace, as it came; "" if it has none.
    std::string overview(const std::string& owner);

    // These two are not kept, so they give nothing while upstream fails.
    std::vector<HubRepoInfo> search(const std::string& type, const std::string& words,
                                    const std::string& owner, std::size_t limit);
    std::optional<HttpResponse> commits(const Repo& repo, const std::string& commit,
                                        std::size_t page, std::size_t limit);

    /// Whether this description of a repository keeps it from anonymous clients.
    [[nodiscard]] bool is_restricted(const Value& info) const;

private:
    [[nodiscard]] Hub hub_for(const std::string& type) const;
    [[nodiscard]] bool is_fresh(Timestamp checked_at) const;
    [[nodiscard]] std::string absence_key(const RepoName& name) const;
    /// Runs `work` once for all who ask now. With `has_copy` a failure is only logged, and for a
    /// while after one, `work` is skipped.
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
    /// Files have their own, so that large ones cannot keep listings waiting.
    HttpClient file_client_;
    Hub hub_;
    SingleFlight flights_;
    Cache<bool> absent_{std::size_t{2} << 20};
    std::atomic<Timestamp> resting_until_{0};
    Downloads downloads_;
};

}  // namespace khub::registry
