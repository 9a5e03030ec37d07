#include "base/parallel.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

namespace khub {
namespace {

/// Two threads start at once. Work that they finish within this time is not worth any more.
constexpr std::chrono::milliseconds patience(5);

/// Starts up to `count` threads; with fewer, the same work only takes longer.
std::vector<std::thread> start_threads(std::size_t count, const std::function<void()>& run) {
    std::vector<std::thread> threads;
    try {
        while (threads.size() < count) {
            threads.emplace_back(run);
        }
    } catch (const std::system_error&) {
        return threads;
    }
    return threads;
}

void join_all(std::vector<std::thread>& threads) {
    for (std::thread& thread : threads) {
        thread.join();
    }
}

}  // namespace

void parallel_for(std::size_t count, std::size_t threads,
                  const std::function<void(std::size_t)>& work) {
    std::vector<std::exception_ptr> failures(count);
    std::atomic<std::size_t> next = 0;
    const auto take_work = [&] {
        for (std::size_t index = next++; index < count; index = next++) {
            try {
                work(index);
            } catch (...) {
                failures[index] = std::current_exception();
                next = count;
            }
        }
    };

    const std::size_t wanted = std::min(count, threads);
    std::mutex mutex;
    std::condition_variable ended;
    auto partner = start_threads(wanted > 1 ? 1 : 0, take_work);
    auto watcher = start_threads(wanted > 2 ? 1 : 0, [&] {
        std::unique_lock lock(mutex);
        if (!ended.wait_for(lock, patience, [&] { return next >= count; })) {
            lock.unlock();
            auto others = start_threads(wanted - 3, take_work);
            take_work();
            join_all(others);
        }
    });
    take_work();
    {
        const std::scoped_lock lock(mutex);
        ended.notify_one();
    }
    join_all(partner);
    join_all(watcher);
    for (const std::exception_ptr& failure : failures) {
        if (failure) {
            std::rethrow_exception(failure);
        }
    }
}

}  // namespace khub
