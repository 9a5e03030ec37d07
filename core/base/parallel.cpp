#include "base/parallel.hpp"

#include <algorithm>
#include <atomic>
#include <exception>
#include <system_error>
#include <thread>
#include <vector>

namespace khub {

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

    std::vector<std::jthread> others;
    try {
        while (others.size() + 1 < std::min(count, threads)) {
            others.emplace_back(take_work);
        }
    } catch (const std::system_error&) {
        // No more threads can be started. The existing threads do all the work, only more slowly.
    }
    take_work();
    others.clear();
    for (const std::exception_ptr& failure : failures) {
        if (failure) {
            std::rethrow_exception(failure);
        }
    }
}

}  // namespace khub
