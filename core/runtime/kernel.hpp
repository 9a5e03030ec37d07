#pragma once

#include <khub/khub.h>

#include <atomic>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "runtime/locate.hpp"
#include "runtime/signature.hpp"
#include "runtime/tvm_ffi.hpp"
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

/// A loaded build. Nothing in it changes after `load_kernel`, so threads may share it.
struct khub_kernel {
    const khub::TvmFfi* ffi = nullptr;
    std::string variant;
    std::string path;
    /// Keeps `khub cache gc` from removing the files while the kernel is open.
    khub::File held;
    std::int32_t device_type = 0;
    /// Absent unless its predicate has task clauses.
    std::optional<khub::TaskGuard> guard;
    std::vector<std::unique_ptr<khub_operation>> operations;
};

struct khub_operation {
    const khub_kernel* kernel = nullptr;
    std::string name;
    khub::FfiFunction* function = nullptr;
    /// Empty if nothing declares it.
    std::vector<khub::CallSignature> signatures;
    /// Set once the function has turned down a tensor's view.
    mutable std::atomic<bool> needs_tensor_objects = false;
};

namespace khub {

/// Has the backend's plugin look at the build, and loads it.
std::unique_ptr<khub_kernel> load_kernel(const RuntimeContext& context, const LocatedBuild& build,
                                         const TvmFfi& ffi);

/// Checks a call and makes it. `result` may be nullptr.
void call_operation(const khub_operation& operation, std::span<const khub_value> arguments,
                    const khub_call_options& options, khub_value* result);

}  // namespace khub
