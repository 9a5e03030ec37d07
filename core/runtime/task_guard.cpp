#include "runtime/task_guard.hpp"

#include <algorithm>
#include <limits>

#include "runtime/status.hpp"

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
    for (const bool launch_fits : {false, true}) {
        for (const bool workspace_fits : {false, true}) {
            Task task{.workspace_needed = workspace_fits ? 0U : 1U};
            task.workgroup_count[0] = launch_fits ? 1 : std::numeric_limits<std::uint64_t>::max();
            // Only the hardware can leave it unproven, and that was accepted at opening.
            allows_[launch_fits][workspace_fits] = predicate_.test(target_, &task) != Verdict::no;
        }
    }
}

void TaskGuard::check(const khub_task* given) const {
    if (given == nullptr) {
        if (!allows_no_task_) {
            refuse(nullptr);
        }
        return;
    }
    const Task task = task_of(*given);
    if (!allows_[*leaf_holds(launch_limits_, target_, &task)]
                [*leaf_holds(workspace_check_, target_, &task)]) {
        refuse(&task);
    }
}

void TaskGuard::refuse(const Task* task) const {
    throw StatusError(KHUB_ERROR_TASK,
                      "the build " + join(predicate_.evaluate(target_, task).texts(), "; "));
}

}  // namespace khub
