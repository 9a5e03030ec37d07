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

/// Checks calls against a build's predicate on one target. Only two kinds of clause depend on the
/// task, so the four outcomes are precomputed and a call's cost does not grow with the predicate.
class TaskGuard {
public:
    TaskGuard(Predicate predicate, Target target);

    /// Throws `KHUB_ERROR_TASK` unless the call may go ahead. `given` may be nullptr.
    void check(const khub_task* given) const;

private:
    [[noreturn]] void refuse(const khub_task* given) const;

    Predicate predicate_;
    Target target_;
    /// Indexed by whether the launch fits, then by whether the workspace fits.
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
    /// Absent unless the build's predicate has task clauses.
    std::optional<khub::TaskGuard> guard;
    std::vector<std::unique_ptr<khub_operation>> operations;
};

struct khub_operation {
    const khub_kernel* kernel = nullptr;
    std::string name;
    khub::FfiFunction* function = nullptr;
    /// Empty if neither the metadata nor the catalog declares a signature.
    std::vector<khub::CallSignature> signatures;
    /// Set once the function has rejected a tensor view; later calls pass tensor objects.
    mutable std::atomic<bool> needs_tensor_objects = false;
};

namespace khub {

/// Asks the backend's plugin how to load the build, and loads it.
std::unique_ptr<khub_kernel> load_kernel(const RuntimeContext& context, const LocatedBuild& build,
                                         const TvmFfi& ffi);

/// Checks a call and makes it. `result` may be nullptr.
void call_operation(const khub_operation& operation, std::span<const khub_value> arguments,
                    const khub_call_options& options, khub_value* result);

}  // namespace khub
