#include "resolve/machine.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace khub {

std::string Machine::to_string() const {
    const Target& first = devices.front();
    Strings parts;
    for (const Target& device : devices) {
        add_unique(parts, device.to_string());
    }
    if (const auto torch = first.string("torch")) {
        const auto toolkit = first.string(kind.toolkit_attribute);
        parts.push_back(toolkit ? fmt::format("Torch {} for {} {}", *torch, kind.name, *toolkit)
                                : "Torch " + *torch);
    }
    if (const auto tvm_ffi = first.string("tvm_ffi")) {
        parts.push_back("tvm-ffi " + *tvm_ffi);
    }
    return join(parts, ", ");
}

bool Machine::has_framework() const {
    return names_a_framework(devices.front());
}

bool names_a_framework(const Target& target) {
    return target.find("torch") != nullptr || target.find("tvm_ffi") != nullptr ||
           target.find("mlx") != nullptr;
}

std::vector<Target> devices_that_count(const std::vector<Target>& devices) {
    const auto is_discrete = [](const Target& device) {
        return !device.boolean("integrated").value_or(false);
    };
    const bool any_discrete = std::any_of(devices.begin(), devices.end(), is_discrete);
    std::vector<Target> counted;
    for (const Target& device : devices) {
        if (is_discrete(device) == any_discrete &&
            std::find(counted.begin(), counted.end(), device) == counted.end()) {
            counted.push_back(device);
        }
    }
    return counted;
}

}  // namespace khub
