#pragma once

#include <khub/khub.h>

#include <array>
#include <cstring>
#include <optional>
#include <vector>

#include "format/schema.hpp"
#include "runtime/dlpack.hpp"
#include "runtime/tvm_ffi.hpp"

namespace khub {

inline constexpr std::size_t max_call_arguments = 64;
inline constexpr std::int32_t max_tensor_axes = 16;

/// A call's arguments as tvm-ffi takes them. It lives on the stack, and allocates only for lists
/// and tensor objects.
class CallFrame {
public:
    /// `device_type` is the build's. With `as_objects`, tensors become objects in place of views.
    CallFrame(const TvmFfi& ffi, std::int32_t device_type, bool as_objects)
        : ffi_(ffi), device_type_(device_type), as_objects_(as_objects) {}
    CallFrame(const CallFrame&) = delete;
    CallFrame& operator=(const CallFrame&) = delete;
    ~CallFrame() {
        for (const FfiAny& object : objects_) {
            ffi_.release(object);
        }
    }

    /// Checks and adds one, up to `max_call_arguments`. `type` is nullptr if none is declared.
    void add(const khub_value& argument, const SchemaType* type);

    [[nodiscard]] const FfiAny* arguments() const { return arguments_.data(); }
    [[nodiscard]] std::size_t size() const { return size_; }
    /// Of the tensors that are in the build's own kind of memory, if any are.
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

// The usual argument takes these two alone. They are inline, and build no message, since calls and
// stack frames would cost more than their checks.

inline void CallFrame::add(const khub_value& argument, const SchemaType* type) {
    if (size_ == max_call_arguments) {
        refuse_count();
    }
    // A list takes only objects, so `convert` makes no views.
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
    // The caller's may be a `DLTensor`, which is another type to the compiler.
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
    // A tensor beside an earlier one has had its device checked.
    if (tensor.device.type != device_type_ || tensor.device.id != device_id_ ||
        tensor.byte_offset != 0) {
        place(prepared);
    }
    // In a kernel, `strides()` throws for null.
    if (tensor.strides == nullptr) {
        prepared.strides = strides.data();
    }
    return prepared;
}

}  // namespace khub
