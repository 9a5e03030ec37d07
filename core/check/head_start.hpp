#pragma once

#include <future>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "check/import_trace.hpp"
#include "check/stack_check.hpp"

namespace khub {

/// The parts of an examination that are the same for every build. They run in the background, so
/// that they can be done by the time that a build has arrived. Any thread may use this.
class HeadStart {
public:
    /// The arguments must outlive this.
    HeadStart(const PythonEnvironment& python, const Backend& backend,
              std::span<const Target> devices);

    /// The first caller gets the tracer, and later ones nullptr.
    std::unique_ptr<ImportTracer> take_tracer();
    /// Begins `check_torch_code` for each device, unless it has begun. Destruction waits for it, so
    /// call this only for a build that needs the result.
    std::shared_future<std::vector<StackCheck>> torch_code();

private:
    const PythonEnvironment& python_;
    const Backend& backend_;
    std::span<const Target> devices_;
    std::mutex mutex_;
    std::unique_ptr<ImportTracer> tracer_;
    std::shared_future<std::vector<StackCheck>> torch_code_;
};

}  // namespace khub
