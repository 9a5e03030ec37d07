#include "check/head_start.hpp"

#include "environment/python_environment.hpp"
#include "target/target.hpp"

namespace khub {

HeadStart::HeadStart(const PythonEnvironment& python, const Backend& backend,
                     std::span<const Target> devices)
    : python_(python),
      backend_(backend),
      devices_(devices),
      tracer_(std::make_unique<ImportTracer>(python.base_interpreter())) {}

std::unique_ptr<ImportTracer> HeadStart::take_tracer() {
    const std::lock_guard lock(mutex_);
    return std::move(tracer_);
}

std::shared_future<std::vector<StackCheck>> HeadStart::torch_code() {
    const std::lock_guard lock(mutex_);
    if (!torch_code_.valid()) {
        torch_code_ = std::async([this] {
            std::vector<StackCheck> checks;
            for (const Target& device : devices_) {
                checks.push_back(check_torch_code(python_, backend_, device));
            }
            return checks;
        });
    }
    return torch_code_;
}

}  // namespace khub
