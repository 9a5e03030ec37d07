#include "runtime/call_frame.hpp"

#include <fmt/format.h>

#include <cstring>
#include <utility>

#include "runtime/dlpack.hpp"
#include "runtime/status.hpp"

namespace khub {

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
            // It fills half of the value, and the other half must stay zero.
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
    // In a kernel, `data_ptr()` ignores the offset.
    if (memory->has_addresses && tensor.data != nullptr) {
        tensor.data = static_cast<char*>(tensor.data) + std::exchange(tensor.byte_offset, 0);
    }
}

}  // namespace khub
