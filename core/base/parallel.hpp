#pragma once

#include <cstddef>
#include <functional>

namespace khub {

/// Calls `work(0)` to `work(count - 1)` on up to `threads` threads, this one included. After a
/// failure no more calls start, and the exception with the lowest index is rethrown.
void parallel_for(std::size_t count, std::size_t threads,
                  const std::function<void(std::size_t)>& work);

}  // namespace khub
