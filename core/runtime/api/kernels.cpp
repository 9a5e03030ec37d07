#include <fmt/format.h>

#include "base/process.hpp"
#include "environment/discovery.hpp"
#include "runtime/api/boundary.hpp"
#include "runtime/kernel.hpp"

using khub::guarded;
using khub::required;

namespace khub {
namespace {

/// Does not search `PATH`, where Python may be a wrapper script that must be run to be identified.
std::optional<PythonEnvironment> find_python(const Settings& settings) {
    const auto& named = settings.options().python;
    const auto path = named ? fs::path(*named) : active_interpreter(settings.working_folder());
    return path ? std::optional(PythonEnvironment::open(*path)) : std::nullopt;
}

std::unique_ptr<khub_kernel> open_kernel(const Spec& spec, const khub_open_options& options) {
    const auto text = optional_text;
    const fs::path folder = fs::absolute(text(options.project).value_or("."));
    const auto cache = text(options.cache);
    const RuntimeContext context(
        {.cache = cache ? std::optional(fs::absolute(*cache).string()) : std::nullopt,
         .python = text(options.python),
         .backend = text(options.backend)},
        fs::canonical(folder));
    const auto python = find_python(context.settings);
    const TvmFfi& ffi = TvmFfi::load(
        options.tvm_ffi != nullptr ? text(options.tvm_ffi) : get_nonempty_variable("KHUB_TVM_FFI"),
        python && python->tvm_ffi() ? std::optional(python->tvm_ffi()->folder) : std::nullopt);

    const khub_target* target = options.target != nullptr ? options.target : khub_target_current();
    const LocateRequest request{
        .spec = spec,
        .targets = target != nullptr ? target->targets : context.find_targets(std::nullopt),
        .targets_are_named =
            target != nullptr ? !target->is_probed : !context.settings.options().targets.empty(),
        .must_be_locked = options.project != nullptr,
        .tvm_ffi = ffi.version(),
        .python = python ? &*python : nullptr};
    return load_kernel(context, locate_build(context, request), ffi);
}

const khub_operation* find_operation(const khub_kernel& kernel, const std::string& name) {
    Strings names;
    for (const auto& operation : kernel.operations) {
        if (operation->name == name) {
            return operation.get();
        }
        names.push_back(operation->name);
    }
    throw Error(Errc::not_found, fmt::format("the kernel has no operation `{}`", name))
        .with_note(names.empty() ? "it has none" : "it has " + join(names, ", "))
        .with_hint(did_you_mean(name, names));
}

}  // namespace
}  // namespace khub

khub_status khub_kernel_open(const char* spec, const khub_open_options* options,
                             khub_kernel** kernel) {
    return guarded([&] {
        *required(kernel, "kernel") = nullptr;
        const auto parsed = khub::Spec::parse(required(spec, "spec"));
        *kernel = khub::open_kernel(parsed, khub::read_options(options)).release();
    });
}

void khub_kernel_close(khub_kernel* kernel) {
    delete kernel;
}

const char* khub_kernel_variant(const khub_kernel* kernel) {
    return kernel != nullptr ? kernel->variant.c_str() : nullptr;
}

const char* khub_kernel_path(const khub_kernel* kernel) {
    return kernel != nullptr ? kernel->path.c_str() : nullptr;
}

int32_t khub_kernel_device_type(const khub_kernel* kernel) {
    return kernel != nullptr ? kernel->device_type : 0;
}

const khub_operation* khub_kernel_operation(const khub_kernel* kernel, size_t index) {
    return kernel != nullptr && index < kernel->operations.size() ? kernel->operations[index].get()
                                                                  : nullptr;
}

khub_status khub_kernel_find(const khub_kernel* kernel, const char* name,
                             const khub_operation** operation) {
    return guarded([&] {
        *required(operation, "operation") = nullptr;
        *operation = khub::find_operation(*required(kernel, "kernel"), required(name, "name"));
    });
}

const char* khub_operation_name(const khub_operation* operation) {
    return operation != nullptr ? operation->name.c_str() : nullptr;
}

const char* khub_operation_signature(const khub_operation* operation, size_t index) {
    return operation != nullptr && index < operation->signatures.size()
               ? operation->signatures[index].text().c_str()
               : nullptr;
}

[[gnu::flatten]] khub_status khub_call(const khub_operation* operation, const khub_value* arguments,
                                       size_t count, const khub_call_options* options,
                                       khub_value* result) {
    const khub_status status = guarded([&] {
        khub::call_operation(*required(operation, "operation"),
                             {count > 0 ? required(arguments, "arguments") : nullptr, count},
                             khub::read_options(options), result);
    });
    if (status != KHUB_OK && result != nullptr) {
        *result = khub_none();
    }
    return status;
}

void khub_value_release(khub_value* result) {
    if (result != nullptr) {
        khub::release_result(*result);
    }
}
