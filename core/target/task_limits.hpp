#pragma once

#include <cstdint>
#include <limits>

#include "target/task.hpp"

// The two task predicates. They are inline since every guarded call tests them.

namespace khub {

inline constexpr std::uint64_t max_work_items = std::numeric_limits<std::uint32_t>::max();
inline constexpr std::uint64_t max_split_workspace = std::uint64_t{128} << 20;

/// Stops at the largest value, where wrapping around would turn a huge launch into a small one.
template <typename... Factors>
std::uint64_t capped_product(Factors... factors) {
    std::uint64_t result = 1;
    const auto multiply = [&result](std::uint64_t factor) {
        if (__builtin_mul_overflow(result, factor, &result)) {
            result = std::numeric_limits<std::uint64_t>::max();
        }
    };
    (multiply(factors), ...);
    return result;
}

inline std::uint64_t work_items(const Task& task) {
    const auto& size = task.workgroup_size;
    const auto& count = task.workgroup_count;
    return capped_product(size[0], size[1], size[2], count[0], count[1], count[2]);
}

inline std::uint64_t split_workspace(const Task& task) {
    const std::uint64_t split =
        task.global_split_u != 0 ? task.global_split_u : task.auto_global_split_u;
    return split > 1 ? capped_product(task.output_elements, task.workspace_bytes_per_element, split)
                     : 0;
}

inline std::uint64_t workspace_needed(const Task& task) {
    return task.grouped ? task.grouped_workspace_needed : task.workspace_needed;
}

/// `LaunchLimits`.
inline bool launch_fits(const Task& task) {
    return task.stream_k || work_items(task) <= max_work_items;
}

/// `WorkspaceCheck`.
inline bool workspace_fits(const Task& task) {
    return split_workspace(task) <= max_split_workspace &&
           workspace_needed(task) <= task.workspace_supplied;
}

}  // namespace khub
