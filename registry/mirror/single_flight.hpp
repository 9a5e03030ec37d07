#pragma once

#include <functional>
#include <future>
#include <map>
#include <mutex>
#include <string>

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

}  // namespace khub::registry
