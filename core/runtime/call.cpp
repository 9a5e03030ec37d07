#include <fmt/format.h>

#include <algorithm>

#include "runtime/call_frame.hpp"
#include "runtime/dlpack.hpp"
#include "runtime/kernel.hpp"
#include "runtime/status.hpp"

namespace khub {
namespace {

/// tvm-ffi keeps streams in a table that the id indexes.
constexpr std::int32_t max_device_id = 65535;

[[noreturn, gnu::noinline]] void refuse_arguments(const khub_operation& operation,
                                                  std::span<const khub_value> arguments) {
    Strings reasons;
    for (const CallSignature& signature : operation.signatures) {
        reasons.push_back(signature.explain(arguments));
    }
    throw StatusError(KHUB_ERROR_SIGNATURE, join(reasons, "\n"));
}

/// The first that fits; nullptr if none is declared.
const CallSignature* choose_signature(const khub_operation& operation,
                                      std::span<const khub_value> arguments) {
    for (const CallSignature& signature : operation.signatures) {
        if (signature.fits(arguments)) {
            return &signature;
        }
    }
    if (!operation.signatures.empty()) {
        refuse_arguments(operation, arguments);
    }
    return nullptr;
}

[[noreturn, gnu::noinline]] void refuse_stream(khub_device device) {
    throw StatusError(KHUB_ERROR_DEVICE, "cannot set a stream on " + device_name(device));
}

/// Gives the kernel the call's stream and allocator, and the thread its own back afterwards.
class CallScope {
public:
    CallScope(const khub_kernel& kernel, const khub_call_options& options, std::int32_t device_id)
        : ffi_(*kernel.ffi), device_{kernel.device_type, device_id} {
        if (options.stream != nullptr) {
            if (device_id < 0 || device_id > max_device_id ||
                ffi_.set_stream(device_.type, device_id, options.stream, &stream_) != 0) {
                refuse_stream(device_);
            }
            has_stream_ = true;
        }
        if (options.allocator != nullptr || device_.type == KHUB_DEVICE_CPU) {
            allocator_ = ffi_.get_allocator();
            has_allocator_ = options.allocator != nullptr || allocator_ == nullptr;
        }
        if (has_allocator_) {
            ffi_.set_allocator(
                options.allocator != nullptr ? options.allocator : allocate_host_tensor, 0,
                nullptr);
        }
    }
    CallScope(const CallScope&) = delete;
    CallScope& operator=(const CallScope&) = delete;
    ~CallScope() {
        if (has_stream_) {
            ffi_.set_stream(device_.type, device_.id, stream_, nullptr);
        }
        if (has_allocator_) {
            ffi_.set_allocator(allocator_, 0, nullptr);
        }
    }

private:
    const TvmFfi& ffi_;
    khub_device device_;
    bool has_stream_ = false;
    bool has_allocator_ = false;
    void* stream_ = nullptr;
    khub_allocator allocator_ = nullptr;
};

/// Nothing tells beforehand that a parameter is an owning `Tensor`. tvm-ffi's wrapper raises this
/// before it enters the function, so calling again repeats no work.
[[gnu::noinline]] void throw_unless_view_was_turned_down(const TvmFfi& ffi, bool as_objects) {
    const std::string error = ffi.take_error();
    if (as_objects || !error.starts_with("TypeError: Mismatched type on argument") ||
        !contains(error, "but got `DLTensor*`")) {
        throw StatusError(KHUB_ERROR_KERNEL, error);
    }
}

/// False if it must be tried again with tensor objects.
bool try_call(const khub_operation& operation, const CallSignature* signature,
              std::span<const khub_value> arguments, const khub_call_options& options,
              bool as_objects, FfiAny& returned) {
    const khub_kernel& kernel = *operation.kernel;
    CallFrame frame(*kernel.ffi, kernel.device_type, as_objects);
    const auto declared = signature != nullptr ? std::span(signature->parameters())
                                               : std::span<const SchemaParameter>();
    for (std::size_t index = 0; index < std::max(arguments.size(), declared.size()); ++index) {
        frame.add(index < arguments.size() ? arguments[index] : signature->default_of(index),
                  index < declared.size() ? &declared[index].type : nullptr);
    }
    const CallScope scope(kernel, options, frame.device_id().value_or(options.device_id));
    returned = {};
    if (operation.function(nullptr, frame.arguments(), static_cast<std::int32_t>(frame.size()),
                           &returned) == 0) {
        return true;
    }
    throw_unless_view_was_turned_down(*kernel.ffi, as_objects);
    return false;
}

}  // namespace

// One function, with failures kept out of it: entering and leaving costs as much as the checks.
[[gnu::flatten]] void call_operation(const khub_operation& operation,
                                     std::span<const khub_value> arguments,
                                     const khub_call_options& options, khub_value* result) {
    const khub_kernel& kernel = *operation.kernel;
    const CallSignature* signature = choose_signature(operation, arguments);
    if (kernel.guard) {
        kernel.guard->check(options.task);
    }
    FfiAny returned{};
    const bool as_objects = operation.needs_tensor_objects.load(std::memory_order_relaxed);
    if (!try_call(operation, signature, arguments, options, as_objects, returned)) {
        try_call(operation, signature, arguments, options, true, returned);
        operation.needs_tensor_objects.store(true, std::memory_order_relaxed);
    }
    if (result != nullptr) {
        *result = returned.type == FfiAny::none ? khub_none() : kernel.ffi->adopt(returned);
    } else {
        kernel.ffi->release(returned);
    }
}

}  // namespace khub
