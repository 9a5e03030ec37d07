#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>

namespace khub::registry {

/// Keeps the most recently used values within a budget of bytes. A key's value must never change,
/// so that processes that share a database need not invalidate each other's caches.
template <typename T>
class Cache {
public:
    explicit Cache(std::size_t budget) : budget_(budget) {}

    std::shared_ptr<const T> find(std::string_view key) {
        const std::lock_guard lock(mutex_);
        const auto found = index_.find(key);
        if (found == index_.end()) {
            return nullptr;
        }
        items_.splice(items_.begin(), items_, found->second);
        return found->second->value;
    }

    /// `bytes` is roughly the memory that `value` holds.
    std::shared_ptr<const T> add(std::string key, T value, std::size_t bytes) {
        auto shared = std::make_shared<const T>(std::move(value));
        bytes += key.size() + sizeof(T) + bookkeeping_bytes;
        const std::lock_guard lock(mutex_);
        if (!index_.contains(key)) {
            items_.push_front({std::move(key), shared, bytes});
            index_.emplace(items_.front().key, items_.begin());
            used_ += bytes;
        }
        while (used_ > budget_ && items_.size() > 1) {
            used_ -= items_.back().bytes;
            index_.erase(items_.back().key);
            items_.pop_back();
        }
        return shared;
    }

private:
    static constexpr std::size_t bookkeeping_bytes = 192;

    struct Item {
        std::string key;
        std::shared_ptr<const T> value;
        std::size_t bytes;
    };

    std::size_t budget_;
    std::size_t used_ = 0;
    std::mutex mutex_;
    std::list<Item> items_;
    std::unordered_map<std::string_view, typename std::list<Item>::iterator> index_;
};

}  // namespace khub::registry
