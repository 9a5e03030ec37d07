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
    /// The device type that can also use this memory; else 0.
    std::int32_t shared_with = 0;
    /// False where `data` is a handle, to which no offset can be added.
    bool has_addresses = true;
};

/// nullptr for what DLPack has not assigned.
const DeviceType* find_device_type(std::int32_t number);
const DeviceType* find_device_type(std::string_view name);
/// Whether code for the device type `runner` can use this memory.
bool is_usable_by(const DeviceType& memory, std::int32_t runner);
/// `cuda:1`.
std::string device_name(khub_device device);

bool is_valid_dtype(khub_dtype dtype);
/// Throws `Errc::invalid_input` for one that is not valid.
std::string dtype_name(khub_dtype dtype);
std::optional<khub_dtype> parse_dtype(std::string_view name);

/// Writes the strides of a compact row-major tensor, and returns its number of elements; nothing
/// for a size that is negative or overflows.
std::optional<std::int64_t> compact_strides(std::span<const std::int64_t> shape,
                                            std::int64_t* strides);

/// A `khub_allocator` of CPU memory.
int allocate_host_tensor(khub_tensor* prototype, void** managed, void* error_context,
                         void (*set_error)(void*, const char*, const char*)) noexcept;

/// DLPack's `DLManagedTensorVersioned` for a tensor with strides. It owns a copy of the shape and
/// the strides, and `memory`, which its deleter passes to `free`.
void* manage_tensor(const khub_tensor& tensor, void* memory);

}  // namespace khub
