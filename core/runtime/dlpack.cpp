#include "runtime/dlpack.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <vector>

#include "base/error.hpp"
#include "base/text.hpp"

namespace khub {
namespace {

constexpr DeviceType device_types[] = {
    {KHUB_DEVICE_CPU, "cpu"},
    {KHUB_DEVICE_CUDA, "cuda"},
    {KHUB_DEVICE_CUDA_HOST, "cuda_host", KHUB_DEVICE_CUDA},
    {KHUB_DEVICE_OPENCL, "opencl", 0, false},
    {KHUB_DEVICE_VULKAN, "vulkan", 0, false},
    {KHUB_DEVICE_METAL, "metal", 0, false},
    {KHUB_DEVICE_VPI, "vpi"},
    {KHUB_DEVICE_ROCM, "rocm"},
    {KHUB_DEVICE_ROCM_HOST, "rocm_host", KHUB_DEVICE_ROCM},
    {KHUB_DEVICE_EXT_DEV, "ext_dev", 0, false},
    {KHUB_DEVICE_CUDA_MANAGED, "cuda_managed", KHUB_DEVICE_CUDA},
    {KHUB_DEVICE_ONEAPI, "oneapi"},
    {KHUB_DEVICE_WEBGPU, "webgpu", 0, false},
    {KHUB_DEVICE_HEXAGON, "hexagon"},
    {KHUB_DEVICE_MAIA, "maia", 0, false},
    {KHUB_DEVICE_TRN, "trn", 0, false},
};

struct ManagedTensor {
    std::uint32_t major = 1;
    std::uint32_t minor = 1;
    void* context = nullptr;
    void (*deleter)(ManagedTensor*) = nullptr;
    std::uint64_t flags = 0;
    khub_tensor tensor{};
};

struct TensorStorage {
    ManagedTensor managed;
    std::vector<std::int64_t> extents;
    void* memory = nullptr;
};

}  // namespace

const DeviceType* find_device_type(std::int32_t number) {
    const auto* found = std::ranges::find(device_types, number, &DeviceType::number);
    return found != std::end(device_types) ? found : nullptr;
}

const DeviceType* find_device_type(std::string_view name) {
    const auto* found = std::ranges::find(device_types, name, &DeviceType::name);
    return found != std::end(device_types) ? found : nullptr;
}

std::string device_name(khub_device device) {
    const DeviceType* type = find_device_type(device.type);
    return fmt::format("{}:{}", type != nullptr ? type->name : std::to_string(device.type),
                       device.id);
}

std::string dtype_name(khub_dtype dtype) {
    if (!is_valid_dtype(dtype)) {
        throw Error(Errc::invalid_input,
                    fmt::format("DLPack has no data type with code {}, {} bits and {} lanes",
                                dtype.code, dtype.bits, dtype.lanes));
    }
    const DtypeCode& code = dtype_codes[dtype.code];
    return fmt::format("{}{}{}", code.name, code.bits == 0 ? std::to_string(dtype.bits) : "",
                       dtype.lanes > 1 ? fmt::format("x{}", dtype.lanes) : "");
}

std::optional<khub_dtype> parse_dtype(std::string_view name) {
    for (std::uint8_t code = 0; code < std::uint8_t{std::size(dtype_codes)}; ++code) {
        if (!name.starts_with(dtype_codes[code].name)) {
            continue;
        }
        const Strings numbers = split(name.substr(dtype_codes[code].name.size()), 'x');
        const auto bits = parse_integer(numbers.front()).value_or(dtype_codes[code].bits);
        const auto lanes = numbers.size() > 1 ? parse_integer(numbers[1]).value_or(0) : 1;
        const khub_dtype dtype{code, static_cast<std::uint8_t>(bits),
                               static_cast<std::uint16_t>(lanes)};
        // The round trip rejects numbers that overflowed and any extra text in the name.
        if (is_valid_dtype(dtype) && dtype_name(dtype) == name) {
            return dtype;
        }
    }
    return std::nullopt;
}

void* manage_tensor(const khub_tensor& tensor, void* memory) {
    auto storage = std::make_unique<TensorStorage>();
    storage->extents.assign(tensor.shape, tensor.shape + tensor.ndim);
    storage->extents.insert(storage->extents.end(), tensor.strides, tensor.strides + tensor.ndim);
    storage->memory = memory;
    ManagedTensor& managed = storage->managed;
    managed.tensor = tensor;
    managed.tensor.shape = storage->extents.data();
    managed.tensor.strides = storage->extents.data() + tensor.ndim;
    managed.deleter = [](ManagedTensor* self) {
        const std::unique_ptr<TensorStorage> owned(static_cast<TensorStorage*>(self->context));
        std::free(owned->memory);
    };
    managed.context = storage.release();
    return &managed;
}

int allocate_host_tensor(khub_tensor* prototype, void** managed, void* error_context,
                         void (*set_error)(void*, const char*, const char*)) noexcept {
    constexpr std::size_t alignment = 256;
    khub_tensor tensor = *prototype;
    if (tensor.device.type != KHUB_DEVICE_CPU || tensor.ndim < 0) {
        set_error(error_context, "RuntimeError", "this tensor needs the call's own `allocator`");
        return -1;
    }
    std::vector<std::int64_t> strides(tensor.ndim);
    const auto elements = compact_strides({tensor.shape, strides.size()}, strides.data());
    std::size_t bits = 0;
    const bool fits = elements >= 0 && !__builtin_mul_overflow(
                                           elements, tensor.dtype.bits * tensor.dtype.lanes, &bits);
    tensor.data =
        fits ? std::aligned_alloc(alignment, (bits / 8 / alignment + 1) * alignment) : nullptr;
    if (tensor.data == nullptr) {
        set_error(error_context, "MemoryError", "cannot allocate a tensor of this size");
        return -1;
    }
    tensor.strides = strides.data();
    tensor.byte_offset = 0;
    *managed = manage_tensor(tensor, tensor.data);
    return 0;
}

}  // namespace khub
