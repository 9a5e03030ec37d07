#include "runtime/machines.hpp"

#include <sys/utsname.h>

#include <algorithm>

#include "backend/backends.hpp"

namespace khub {

HostPlatform this_platform() {
    utsname system{};
    uname(&system);
    const std::string machine = system.machine;
    return {machine == "arm64" ? "aarch64" : machine, to_lower(system.sysname)};
}

void set_default(Target& target, std::string_view name, Value value) {
    if (target.find(name) == nullptr) {
        target.set(name, std::move(value));
    }
}

const Target* first_accelerator(const std::vector<Target>& targets) {
    const std::vector<Target>::const_iterator found =
        std::min_element(targets.begin(), targets.end(), [](const Target& a, const Target& b) {
            const auto rank = [](const Target& t) {
                return !t.has_host() ? 2 : t.boolean("integrated").value_or(false) ? 1 : 0;
            };
            return rank(a) < rank(b);
        });
    return found != targets.end() && found->has_host() ? &*found : nullptr;
}

Machine machine_of(const Backends& backends, const std::string& backend,
                   const std::vector<Target>& targets, const HostPlatform& platform) {
    Machine machine{.kind = backends.require(backend).kind()};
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

FitJudge plugin_judge(const Backends& backends) {
    return [&backends](std::string_view variant, const BuildNeeds& needs, const Target& target) {
        return backends.judge(variant, needs, target);
    };
}

}  // namespace khub
