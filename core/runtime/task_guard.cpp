#include "runtime/task_guard.hpp"

#include <algorithm>
#include <limits>

#include "runtime/status.hpp"
#include "target/task_limits.hpp"

namespace khub {
namespace {

std::array<std::uint64_t, 3> extent_of(const std::uint64_t (&given)[3]) {
    constexpr std::uint64_t least = 1;
    return {std::max(given[0], least), std::max(given[1], least), std::max(given[2], least)};
}

Task task_of(const khub_task& given) {
    return {.stream_k = given.stream_k != 0,
            .workgroup_size = extent_of(given.workgroup_size),
            .workgroup_count = extent_of(given.workgroup_count),
            .global_split_u = given.global_split_u,
            .auto_global_split_u = given.auto_global_split_u,
            .output_elements = given.output_elements,
            .workspace_bytes_per_element = given.workspace_bytes_per_element,
            .grouped = given.grouped != 0,
            .workspace_needed = given.workspace_needed,
            .grouped_workspace_needed = given.grouped_workspace_needed,
            .workspace_supplied = given.workspace_supplied};
}

}  // namespace

TaskGuard::TaskGuard(Predicate predicate, Target target)
    : predicate_(std::move(predicate)),
      target_(std::move(target)),
      allows_no_task_(predicate_.test(target_) == Verdict::yes) {
    for (const bool is_launchable : {false, true}) {
        for (const bool has_workspace : {false, true}) {
            Task task{.workspace_needed = has_workspace ? 0U : 1U};
            task.workgroup_count[0] = is_launchable ? 1 : std::numeric_limits<std::uint64_t>::max();
            // Only the hardware can leave it unproven, and that was accepted at opening.
            allows_[is_launchable][has_workspace] = predicate_.test(target_, &task) != Verdict::no;
        }
    }
}

[[gnu::flatten]] void TaskGuard::check(const khub_task* given) const {
    if (given == nullptr) {
        if (!allows_no_task_) {
            refuse(nullptr);
        }
        return;
    }
    const Task task = task_of(*given);
    if (!allows_[launch_fits(task)][workspace_fits(task)]) {
        refuse(given);
    }
}

[[gnu::noinline]] void TaskGuard::refuse(const khub_task* given) const {
    const Task task = given != nullptr ? task_of(*given) : Task();
    const Judgement judgement = predicate_.evaluate(target_, given != nullptr ? &task : nullptr);
    throw StatusError(KHUB_ERROR_TASK, "the build " + join(judgement.texts(), "; "));
}

}  // namespace khub
