#include <fmt/format.h>

#include "base/json.hpp"
#include "runtime/api/boundary.hpp"
#include "runtime/dlpack.hpp"
#include "runtime/locate.hpp"

using khub::Errc;
using khub::Error;
using khub::guarded;
using khub::required;
using khub::Value;

namespace {

thread_local std::vector<std::shared_ptr<const khub_target>> target_stack;

}  // namespace

khub_status khub_target_create(const char* spec, khub_target** target) {
    return guarded([&] {
        *required(target, "target") = nullptr;
        const khub::RuntimeContext context({}, khub::fs::current_path());
        const auto made = std::make_shared<khub_target>();
        made->targets = context.find_targets(khub::optional_text(spec));
        made->is_probed = spec == nullptr && context.settings.options().targets.empty();
        Value targets = Value::array();
        for (const khub::Target& one : made->targets) {
            targets.push_back(one.to_json());
        }
        made->json = khub::to_json(Value::object({{"targets", targets}}));
        made->callers_share = made;
        *target = made.get();
    });
}

void khub_target_free(khub_target* target) {
    if (target != nullptr) {
        const std::shared_ptr<khub_target> last = std::move(target->callers_share);
    }
}

const char* khub_target_json(const khub_target* target) {
    return target != nullptr ? target->json.c_str() : nullptr;
}

khub_status khub_target_push(const khub_target* target) {
    return guarded([&] { target_stack.push_back(required(target, "target")->shared_from_this()); });
}

khub_status khub_target_pop(const khub_target* target) {
    return guarded([&] {
        if (required(target, "target") != khub_target_current()) {
            throw khub::Error(khub::Errc::usage, "the target is not on top of this thread's stack");
        }
        target_stack.pop_back();
    });
}

const khub_target* khub_target_current() {
    return target_stack.empty() ? nullptr : target_stack.back().get();
}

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
