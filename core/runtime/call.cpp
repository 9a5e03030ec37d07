#include <fmt/format.h>
#include <khub/khub.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <utility>
#include <vector>

#include "format/schema.hpp"
#include "runtime/dlpack.hpp"
#include "runtime/kernel.hpp"
#include "runtime/tvm_ffi.hpp"

namespace khub {
namespace {

inline constexpr std::size_t max_call_arguments = 64;
inline constexpr std::int32_t max_tensor_axes = 16;

/// A call's arguments as tvm-ffi takes them. It lives on the stack, and allocates only for lists
/// and tensor objects.
class CallFrame {
public:
    /// `device_type` is the build's. With `as_objects`, tensors are passed as objects, not as
    /// views.
    CallFrame(const TvmFfi& ffi, std::int32_t device_type, bool as_objects)
        : ffi_(ffi), device_type_(device_type), as_objects_(as_objects) {}
    CallFrame(const CallFrame&) = delete;
    CallFrame& operator=(const CallFrame&) = delete;
    ~CallFrame() {
        for (const FfiAny& object : objects_) {
            ffi_.release(object);
        }
    }

    /// Checks and adds an argument, up to `max_call_arguments`. `type` is nullptr if undeclared.
    void add(const khub_value& argument, const SchemaType* type);

    [[nodiscard]] const FfiAny* arguments() const { return arguments_.data(); }
    [[nodiscard]] std::size_t size() const { return size_; }
    /// The device of the tensors that have the build's own device type, if there are any.
    [[nodiscard]] std::optional<std::int32_t> device_id() const { return device_id_; }

private:
    struct TensorSlot {
        khub_tensor tensor;
        std::array<std::int64_t, max_tensor_axes> strides;
    };

    FfiAny convert(const khub_value& value, const SchemaType* type, std::size_t depth);
    FfiAny convert_list(const khub_value& list, const SchemaType* type, std::size_t depth);
    const khub_tensor& prepare_tensor(const khub_tensor* given);
    /// Checks the tensor's device, and moves its offset into its address.
    void place(khub_tensor& tensor);
    FfiAny keep(const FfiAny& object);
    [[noreturn]] void refuse(khub_status status, std::string_view problem) const;
    [[noreturn]] void refuse_count() const;
    [[noreturn]] void refuse_axes(std::int32_t axes) const;

    const TvmFfi& ffi_;
    std::int32_t device_type_;
    bool as_objects_;
    std::optional<std::int32_t> device_id_;
    std::size_t size_ = 0;
    std::vector<FfiAny> objects_;
    // Not initialised: clearing them would cost more than all the checks.
    std::array<FfiAny, max_call_arguments> arguments_;
    std::array<TensorSlot, max_call_arguments> slots_;
};

// Most arguments pass only through `add` and `prepare_tensor`. Both are inline and format no
// messages, because function calls and stack frames would cost more than the checks.

inline void CallFrame::add(const khub_value& argument, const SchemaType* type) {
    if (size_ == max_call_arguments) {
        refuse_count();
    }
    // Views are made here and not in `convert`, which also converts list items: a list can hold
    // only objects.
    if (argument.kind == KHUB_TENSOR && !as_objects_) {
        arguments_[size_] = {
            FfiAny::tensor_view, 0, {.tensor = &prepare_tensor(argument.as.tensor)}};
    } else if (argument.kind == KHUB_FLOAT) {
        arguments_[size_] = {FfiAny::real, 0, argument.as};
    } else {
        arguments_[size_] = convert(argument, type, 0);
    }
    ++size_;
}

inline const khub_tensor& CallFrame::prepare_tensor(const khub_tensor* given) {
    if (given == nullptr) {
        refuse(KHUB_ERROR_INVALID, "is a null tensor");
    }
    // `given` may really be a `DLTensor`, so copy its bytes to respect strict aliasing.
    khub_tensor tensor;
    std::memcpy(&tensor, given, sizeof tensor);
    auto& [prepared, strides] = slots_[size_];
    std::memcpy(&prepared, given, sizeof prepared);
    if (tensor.ndim < 0 || tensor.ndim > max_tensor_axes) {
        refuse_axes(tensor.ndim);
    }
    const auto axes = static_cast<std::size_t>(tensor.ndim);
    const auto elements = axes > 0 && tensor.shape == nullptr
                              ? -1
                              : compact_strides({tensor.shape, axes}, strides.data());
    if (elements < 0) {
        refuse(KHUB_ERROR_INVALID, "has a shape that is null, negative or too large");
    }
    if (elements > 0 && tensor.data == nullptr) {
        refuse(KHUB_ERROR_INVALID, "has elements, but its data is null");
    }
    if (!is_valid_dtype(tensor.dtype)) {
        refuse(KHUB_ERROR_INVALID, "does not have one of DLPack's data types");
    }
    // Skip `place` if an earlier tensor was on the same device and there is no offset to apply.
    if (tensor.device.type != device_type_ || tensor.device.id != device_id_ ||
        tensor.byte_offset != 0) {
        place(prepared);
    }
    // tvm-ffi's `strides()` throws inside the kernel if the strides are null.
    if (tensor.strides == nullptr) {
        prepared.strides = strides.data();
    }
    return prepared;
}

void CallFrame::refuse(khub_status status, std::string_view problem) const {
    throw StatusError(status, fmt::format("argument {} {}", size_, problem));
}

void CallFrame::refuse_count() const {
    refuse(KHUB_ERROR_INVALID, fmt::format("is beyond the limit of {}", max_call_arguments));
}

void CallFrame::refuse_axes(std::int32_t axes) const {
    refuse(KHUB_ERROR_INVALID,
           fmt::format("has {} axes, and the limit is {}", axes, max_tensor_axes));
}

FfiAny CallFrame::keep(const FfiAny& object) {
    return objects_.emplace_back(object);
}

FfiAny CallFrame::convert(const khub_value& value, const SchemaType* type, std::size_t depth) {
    while (type != nullptr && type->kind == SchemaType::Kind::optional) {
        type = type->elements.data();
    }
    FfiAny any{};
    switch (value.kind) {
        case KHUB_NONE:
            return any;
        case KHUB_INT:
            if (type != nullptr && type->kind == SchemaType::Kind::real) {
                return {FfiAny::real, 0, {.real = static_cast<double>(value.as.integer)}};
            }
            return {FfiAny::integer, 0, value.as};
        case KHUB_BOOL:
            return {FfiAny::boolean, 0, {.integer = value.as.integer != 0}};
        case KHUB_FLOAT:
            return {FfiAny::real, 0, value.as};
        case KHUB_POINTER:
            return {FfiAny::pointer, 0, value.as};
        case KHUB_STRING:
            if (value.as.string == nullptr) {
                refuse(KHUB_ERROR_INVALID, "is a null string");
            }
            return {FfiAny::raw_string, 0, value.as};
        case KHUB_DTYPE:
            if (!is_valid_dtype(value.as.dtype)) {
                refuse(KHUB_ERROR_INVALID, "is not one of DLPack's data types");
            }
            // A dtype fills half of the union, and the other half must stay zero.
            any.type = FfiAny::dtype;
            std::memcpy(&any.as, &value.as.dtype, sizeof(khub_dtype));
            return any;
        case KHUB_DEVICE:
            if (find_device_type(value.as.device.type) == nullptr || value.as.device.id < 0) {
                refuse(KHUB_ERROR_INVALID, "is not a device: " + device_name(value.as.device));
            }
            return {FfiAny::device, 0, value.as};
        case KHUB_TENSOR:
            return keep(ffi_.make_tensor(prepare_tensor(value.as.tensor)));
        case KHUB_LIST:
            return convert_list(value, type, depth);
        default:
            refuse(KHUB_ERROR_INVALID, fmt::format("has the unknown kind {}", value.kind));
    }
}

FfiAny CallFrame::convert_list(const khub_value& list, const SchemaType* type, std::size_t depth) {
    if (list.count != 0 && list.as.items == nullptr) {
        refuse(KHUB_ERROR_INVALID, "is a list whose items are null");
    }
    if (depth == max_schema_depth) {
        refuse(KHUB_ERROR_INVALID, fmt::format("has lists over {} deep", max_schema_depth));
    }
    std::vector<FfiAny> items;
    for (std::size_t index = 0; index < list.count; ++index) {
        const SchemaType* element = nullptr;
        if (type != nullptr && !type->elements.empty()) {
            element = &type->elements[type->kind == SchemaType::Kind::tuple ? index : 0];
        }
        items.push_back(convert(list.as.items[index], element, depth + 1));
    }
    return keep(ffi_.make_array(items));
}

void CallFrame::place(khub_tensor& tensor) {
    const DeviceType* memory = find_device_type(tensor.device.type);
    if (memory == nullptr || tensor.device.id < 0 || !memory->is_usable_by(device_type_)) {
        const DeviceType* own = find_device_type(device_type_);
        refuse(KHUB_ERROR_DEVICE,
               fmt::format("is on {}, but the build is for {}", device_name(tensor.device),
                           own != nullptr ? own->name : std::to_string(device_type_)));
    }
    if (memory->number == device_type_) {
        if (device_id_.value_or(tensor.device.id) != tensor.device.id) {
            refuse(KHUB_ERROR_DEVICE,
                   fmt::format("is on {}, but an earlier one is on {}", device_name(tensor.device),
                               device_name({device_type_, *device_id_})));
        }
        device_id_ = tensor.device.id;
    }
    // tvm-ffi's `data_ptr()` ignores `byte_offset`, so add the offset to the address.
    if (memory->has_addresses && tensor.data != nullptr) {
        tensor.data = static_cast<char*>(tensor.data) + std::exchange(tensor.byte_offset, 0);
    }
}

/// tvm-ffi keeps streams in a table indexed by device id, so a huge id would make a huge table.
constexpr std::int32_t max_device_id = 65535;

[[noreturn, gnu::noinline]] void refuse_arguments(const khub_operation& operation,
                                                  std::span<const khub_value> arguments) {
    Strings reasons;
    for (const CallSignature& signature : operation.signatures) {
        reasons.push_back(signature.explain(arguments));
    }
    throw StatusError(KHUB_ERROR_SIGNATURE, join(reasons, "\n"));
}

/// Returns the first signature that fits, or nullptr if none is declared. Throws if none fits.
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

/// Sets the call's stream and allocator, and restores the thread's previous ones afterwards.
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

/// Whether a parameter needs an owning `Tensor` shows only when a view is rejected. tvm-ffi's
/// wrapper raises that error before it enters the function, so the call is safe to retry.
[[gnu::noinline]] void throw_unless_view_was_turned_down(const TvmFfi& ffi, bool as_objects) {
    const std::string error = ffi.take_error();
    if (as_objects || !error.starts_with("TypeError: Mismatched type on argument") ||
        !contains(error, "but got `DLTensor*`")) {
        throw StatusError(KHUB_ERROR_KERNEL, error);
    }
}

/// Returns false if the call must be retried with tensor objects.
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

// Flattened, with the error paths kept out of line, because function calls would cost as much as
// the checks.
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
