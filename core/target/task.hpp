#pragma once

#include <array>
#include <cstdint>

#include "base/value.hpp"

namespace khub {

/// The sizes of one call, which the task predicates test.
struct Task {
    /// For `LaunchLimits`.
    bool stream_k = false;
    std::array<std::uint64_t, 3> workgroup_size{1, 1, 1};
    std::array<std::uint64_t, 3> workgroup_count{1, 1, 1};

    /// For `WorkspaceCheck`. The problem's split factor counts unless it is 0.
    std::uint64_t global_split_u = 0;
    std::uint64_t auto_global_split_u = 0;
    std::uint64_t output_elements = 0;
    std::uint64_t workspace_bytes_per_element = 0;
    bool grouped = false;
    std::uint64_t workspace_needed = 0;
    std::uint64_t grouped_workspace_needed = 0;
    std::uint64_t workspace_supplied = 0;

    /// An object with any of the members above. Throws `Errc::invalid_input`.
    static Task parse(const Value& object);
};

}  // namespace khub
