#pragma once

#include <khub/khub.h>

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace khub {

struct DeviceType {
    std::int32_t number;
    const char* name;
    /// Another device type that can use this memory, or 0.
    std::int32_t shared_with = 0;
    /// False where `data` is a handle, to which no offset can be added.
    bool has_addresses = true;

    /// Whether code for the device type `runner` can use this memory.
    [[nodiscard]] bool is_usable_by(std::int32_t runner) const {
        return number == runner ||
               (shared_with != 0 && (runner == shared_with || runner == KHUB_DEVICE_CPU));
    }
};

/// Returns nullptr for a device type that DLPack has not assigned.
const DeviceType* find_device_type(std::int32_t number);
const DeviceType* find_device_type(std::string_view name);
/// `cuda:1`.
std::string device_name(khub_device device);

struct DtypeCode {
    std::string_view name;
    /// The width that the name implies, or 0 if the width follows the name, as in `int32`.
    std::uint8_t bits = 0;
};

/// Indexed by DLPack's type code.
inline constexpr DtypeCode dtype_codes[] = {
    {"int"},
    {"uint"},
    {"float"},
    {"handle"},
    {"bfloat"},
    {"complex"},
    {"bool", 8},
    {"float8_e3m4", 8},
    {"float8_e4m3", 8},
    {"float8_e4m3b11fnuz", 8},
    {"float8_e4m3fn", 8},
    {"float8_e4m3fnuz", 8},
    {"float8_e5m2", 8},
    {"float8_e5m2fnuz", 8},
    {"float8_e8m0fnu", 8},
    {"float6_e2m3fn", 6},
    {"float6_e3m2fn", 6},
    {"float4_e2m1fn", 4},
};

inline bool is_valid_dtype(khub_dtype dtype) {
    return dtype.code < std::size(dtype_codes) && dtype.bits != 0 && dtype.lanes != 0 &&
           (dtype_codes[dtype.code].bits == 0 || dtype_codes[dtype.code].bits == dtype.bits);
}

/// Throws `Errc::invalid_input` for an invalid dtype.
std::string dtype_name(khub_dtype dtype);
std::optional<khub_dtype> parse_dtype(std::string_view name);

/// Writes the strides of a compact row-major tensor and returns its number of elements, or -1 if a
/// size is negative or overflows. Returning `std::optional` would add a sixth to a call's overhead.
inline std::int64_t compact_strides(std::span<const std::int64_t> shape, std::int64_t* strides) {
    std::int64_t elements = 1;
    for (std::size_t axis = shape.size(); axis-- > 0;) {
        strides[axis] = elements;
        if (shape[axis] < 0 || __builtin_mul_overflow(elements, shape[axis], &elements)) {
            return -1;
        }
    }
    return elements;
}

/// A `khub_allocator` of CPU memory.
int allocate_host_tensor(khub_tensor* prototype, void** managed, void* error_context,
                         void (*set_error)(void*, const char*, const char*)) noexcept;

/// DLPack's `DLManagedTensorVersioned` for a tensor with strides. It owns a copy of the shape and
/// the strides, and `memory`, which its deleter passes to `free`.
void* manage_tensor(const khub_tensor& tensor, void* memory);

}  // namespace khub
