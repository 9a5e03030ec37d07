#include "select/machine.hpp"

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

void set_default(Target& target, std::string_view name, Value value) {
    if (target.find(name) == nullptr) {
        target.set(name, std::move(value));
    }
}

const Target* first_accelerator(const std::vector<Target>& targets) {
    const auto found =
        std::min_element(targets.begin(), targets.end(), [](const Target& a, const Target& b) {
            const auto rank = [](const Target& t) {
                return !t.has_host() ? 2 : t.boolean("integrated").value_or(false) ? 1 : 0;
            };
            return rank(a) < rank(b);
        });
    return found != targets.end() && found->has_host() ? &*found : nullptr;
}

Machine machine_of(const TargetKind& kind, const std::vector<Target>& targets,
                   const HostPlatform& platform) {
    Machine machine{.kind = kind};
    std::vector<Target> devices;
    std::copy_if(targets.begin(), targets.end(), std::back_inserter(devices),
                 [&machine](const Target& target) { return target.kind() == machine.kind.name; });
    if (devices.empty()) {
        const Target& host = targets.front().host();
        devices.push_back(machine.kind.is_host ? host : Target(machine.kind).set_host(host));
    }
    const auto named = std::find_if(targets.begin(), targets.end(), names_a_framework);
    for (Target& device : devices) {
        for (const char* name : {"torch", "torch_prerelease", "cxx11_abi", "tvm_ffi", "mlx",
                                 "python", "free_threaded"}) {
            if (const Value* value = named != targets.end() ? named->find(name) : nullptr) {
                set_default(device, name, *value);
            }
        }
        device.set_on_host("machine", device.host().string("machine").value_or(platform.machine));
        device.set_on_host("os", device.host().string("os").value_or(platform.os));
        if (device.version("torch") >= Version{2, 7}) {
            set_default(device, "cxx11_abi", true);
        }
    }
    machine.devices = devices_that_count(devices);
    return machine;
}

}  // namespace khub
