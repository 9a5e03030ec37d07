#pragma once

#include <khub/khub.h>

#include <array>
#include <optional>
#include <vector>

#include "format/schema.hpp"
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
    ~CallFrame();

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
    FfiAny keep(const FfiAny& object);
    [[noreturn]] void refuse(khub_status status, std::string_view problem) const;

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

}  // namespace khub
