#pragma once

#include <khub/khub.h>

#include "target/predicate.hpp"

namespace khub {

/// A build's predicate on one target. Only two kinds of clause depend on the task, so the four
/// outcomes are worked out beforehand, and a call costs the same whatever the predicate's size.
class TaskGuard {
public:
    TaskGuard(Predicate predicate, Target target);

    /// Throws `KHUB_ERROR_TASK` unless the call may go ahead. `given` may be nullptr.
    void check(const khub_task* given) const;

private:
    [[noreturn]] void refuse(const khub_task* given) const;

    Predicate predicate_;
    Target target_;
    /// By whether the launch fits, then by whether the workspace does.
    bool allows_[2][2] = {};
    bool allows_no_task_;
};

}  // namespace khub
