#include <fmt/format.h>

#include "runtime/api/boundary.hpp"
#include "runtime/dlpack.hpp"

using khub::Errc;
using khub::Error;
using khub::guarded;
using khub::required;

const char* khub_device_type_name(int32_t type) {
    const khub::DeviceType* found = khub::find_device_type(type);
    return found != nullptr ? found->name : nullptr;
}

khub_status khub_device_type_parse(const char* name, int32_t* type) {
    return guarded([&] {
        const khub::DeviceType* found = khub::find_device_type(required(name, "name"));
        if (found == nullptr) {
            throw Error(Errc::usage, fmt::format("`{}` is not a device type", name));
        }
        *required(type, "type") = found->number;
    });
}

khub_status khub_dtype_name(khub_dtype dtype, char name[KHUB_DTYPE_NAME_SIZE]) {
    return guarded([&] {
        const std::string text = khub::dtype_name(dtype);
        name[text.copy(required(name, "name"), KHUB_DTYPE_NAME_SIZE - 1)] = '\0';
    });
}

khub_status khub_dtype_parse(const char* name, khub_dtype* dtype) {
    return guarded([&] {
        const auto parsed = khub::parse_dtype(required(name, "name"));
        if (!parsed) {
            throw Error(Errc::usage, fmt::format("`{}` is not a data type", name));
        }
        *required(dtype, "dtype") = *parsed;
    });
}
