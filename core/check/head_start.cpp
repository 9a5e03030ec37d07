#include "check/head_start.hpp"

#include "environment/python_environment.hpp"
#include "target/target.hpp"

namespace khub {

HeadStart::HeadStart(const PythonEnvironment& python, const Backend& backend,
                     std::span<const Target> devices)
    : tracer_(std::make_unique<ImportTracer>(python.base_interpreter())),
      torch_code_(std::async([&python, &backend, devices] {
          std::vector<StackCheck> checks;
          for (const Target& device : devices) {
              checks.push_back(check_torch_code(python, backend, device));
          }
          return checks;
      })) {}

std::unique_ptr<ImportTracer> HeadStart::take_tracer() {
    const std::lock_guard lock(mutex_);
    return std::move(tracer_);
}

StackCheck HeadStart::torch_code(std::size_t device) const {
    // Each thread must wait on a copy of its own.
    return std::shared_future(torch_code_).get().at(device);
}

}  // namespace khub
