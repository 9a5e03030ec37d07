#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <memory>
#include <string>

#include "base/value.hpp"
#include "base/verdict.hpp"
#include "target/target.hpp"

namespace khub {

/// The sizes of one call, which the task predicates test.
struct Task {
    /// For `LaunchLimits`.
    bool stream_k = false;
    std::array<std::uint64_t, 3> workgroup_size{1, 1, 1};
    std::array<std::uint64_t, 3> workgroup_count{1, 1, 1};

    /// For `WorkspaceCheck`. If `global_split_u` is 0, `auto_global_split_u` is used.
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

// The two task predicates are inline, because they are tested on every guarded kernel call.

inline constexpr std::uint64_t max_work_items = std::numeric_limits<std::uint32_t>::max();
inline constexpr std::uint64_t max_split_workspace = std::uint64_t{128} << 20;

/// Multiplies with saturation, because wrapping around would make a huge launch look small.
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

inline constexpr std::size_t max_predicate_depth = 24;
inline constexpr std::size_t max_predicate_clauses = 4096;

struct Clause;

/// A condition on a target or a task, in TensileLite's serialized form. A clause about an attribute
/// that the target lacks is `unproven`, which propagates through `And`, `Or` and `Not`.
class Predicate {
public:
    /// Always holds.
    Predicate();

    /// Throws `Errc::invalid_input`, also for a predicate type that this khub does not know.
    static Predicate parse(const Value& value);

    [[nodiscard]] Value to_json() const;
    /// For people: `Kind(cuda) and Capability(>= 9.0)`.
    [[nodiscard]] std::string to_string() const;
    [[nodiscard]] bool has_task_clauses() const;

    /// The reasons, whose topic is `requires`, name the clauses that decided. Without a task, a
    /// task clause is `unproven`.
    [[nodiscard]] Judgement evaluate(const Target& target, const Task* task = nullptr) const;
    /// Used to choose a build. Task clauses count as satisfied, since they are checked at each
    /// call.
    [[nodiscard]] Judgement evaluate_hardware(const Target& target) const;
    /// The verdict of `evaluate`, with no allocation.
    [[nodiscard]] Verdict test(const Target& target, const Task* task = nullptr) const;

private:
    std::shared_ptr<const Clause> root_;
};

}  // namespace khub
