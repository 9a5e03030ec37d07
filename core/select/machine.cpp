#include "select/machine.hpp"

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
    const bool any_discrete = std::ranges::any_of(devices, is_discrete);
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
    const auto found = std::ranges::min_element(targets, [](const Target& a, const Target& b) {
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
    std::ranges::copy_if(targets, std::back_inserter(devices), [&machine](const Target& target) {
        return target.kind() == machine.kind.name;
    });
    if (devices.empty()) {
        const Target& host = targets.front().host();
        devices.push_back(machine.kind.is_host ? host : Target(machine.kind).set_host(host));
    }
    const auto named = std::ranges::find_if(targets, names_a_framework);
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

namespace {

bool links_to_torch(const VariantName& name) {
    return name.is_compiled() &&
           (name.framework == Framework::torch || name.framework == Framework::torch_stable_abi);
}

void judge_platform(const VariantName& name, const Target& device, Judgement& judgement) {
    for (const auto& [topic, built_for] :
         {std::pair(name_topic::os, name.os), {name_topic::machine, name.machine}}) {
        const std::string actual = device.host().string(topic).value_or("");
        if (built_for != actual) {
            judgement.add(Verdict::no, topic,
                          fmt::format("built for {}, not {}", built_for, actual));
        }
    }
    const auto python = device.version("python");
    const Version oldest = name.python.value_or(Version{3, 9});
    if (device.boolean("free_threaded").value_or(false) && !name.abi3t) {
        judgement.add(Verdict::no, name_topic::python,
                      "free-threaded Python loads only builds for abi3t");
    } else if (python && *python < oldest) {
        judgement.add(Verdict::no, name_topic::python,
                      fmt::format("needs Python {} or later, not {}", oldest.to_string(),
                                  python->to_string()));
    }
}

void judge_cxx_abi(bool built_with_cxx11, const Target& device, Judgement& judgement) {
    const auto describe = [](bool cxx11) { return cxx11 ? "the C++11 ABI" : "the pre-C++11 ABI"; };
    const auto torch_has_cxx11 = device.boolean("cxx11_abi");
    if (!torch_has_cxx11) {
        judgement.add(
            Verdict::unproven, name_topic::cxx_abi,
            fmt::format("built with {}, and Torch's is not known", describe(built_with_cxx11)));
    } else if (*torch_has_cxx11 != built_with_cxx11) {
        judgement.add(Verdict::no, name_topic::cxx_abi,
                      fmt::format("built with {}, but Torch has {}", describe(built_with_cxx11),
                                  describe(*torch_has_cxx11)));
    }
}

void judge_framework(const VariantName& name, const Machine& machine, Judgement& judgement) {
    const Target& device = machine.devices.front();
    const std::string_view title = framework_title(name.framework);
    const auto present = framework_version_on(machine, name.framework);
    if (name.framework == Framework::sdk ||
        (name.framework == Framework::mlx && device.boolean("mlx").value_or(false))) {
        return;
    }
    if (!present) {
        // Pure Python can be installed first and Torch afterwards.
        const bool can_wait = name.framework == Framework::torch && !name.is_compiled();
        judgement.add(can_wait ? Verdict::unproven : Verdict::no, name_topic::framework,
                      fmt::format("needs {}, which is absent", title));
        return;
    }
    if (!name.framework_version) {
        return;
    }
    const bool stable = name.framework == Framework::torch_stable_abi;
    if (stable ? *name.framework_version > *present : *name.framework_version != *present) {
        judgement.add(
            Verdict::no, name_topic::framework_version,
            fmt::format("built for {} {}{}, not {}", title, name.framework_version->to_string(),
                        stable ? " and later" : "", present->to_string()));
    } else if (links_to_torch(name) && device.boolean("torch_prerelease").value_or(false) &&
               *name.framework_version == *present) {
        judgement.add(
            Verdict::unproven, name_topic::prerelease,
            fmt::format("Torch is a prerelease of {}, whose ABI may differ from the release's",
                        present->to_string()));
    }
    if (name.cxx11_abi) {
        judge_cxx_abi(*name.cxx11_abi, device, judgement);
    }
}

void judge_toolkit(const VariantName& name, const Machine& machine, Judgement& judgement) {
    const Target& device = machine.devices.front();
    const TargetKind& kind = machine.kind;
    const std::string built_for =
        fmt::format("built for {} {}", kind.name, name.toolkit->to_string());
    if (const auto stated = device.version(kind.toolkit_attribute)) {
        const Version toolkit = stated->major_minor();
        const bool fits = kind.toolkit_rule == ToolkitRule::none || *name.toolkit == toolkit ||
                          (kind.toolkit_rule == ToolkitRule::same_major_minor_not_above &&
                           name.toolkit->major() == toolkit.major() && *name.toolkit < toolkit);
        if (!fits) {
            judgement.add(Verdict::no, name_topic::toolkit,
                          fmt::format("{}, but the framework is built for {}", built_for,
                                      toolkit.to_string()));
        }
    } else if (links_to_torch(name)) {
        judgement.add(Verdict::unproven, name_topic::toolkit,
                      fmt::format("{}, and the target does not say Torch's (`{}=...`)", built_for,
                                  kind.toolkit_attribute));
    } else if (const auto driver = Version::try_parse(device.string("driver").value_or(""));
               driver && *name.toolkit > *driver) {
        judgement.add(
            Verdict::no, name_topic::toolkit,
            fmt::format("{}, but the driver supports up to {}", built_for, driver->to_string()));
    }
}

void judge_backend(const VariantName& name, const Machine& machine, Judgement& judgement) {
    if (name.backend.empty()) {
        return;
    }
    if (!is_for_backend(name, machine.kind)) {
        judgement.add(Verdict::no, name_topic::backend,
                      fmt::format("built for {}, not {}", name.backend, machine.kind.name));
    } else if (links_to_torch(name) && machine.kind.built_into_torch &&
               !machine.torch_backend.empty() && machine.torch_backend != machine.kind.name) {
        judgement.add(Verdict::no, name_topic::framework,
                      fmt::format("needs Torch for {}, but this one is built for {}", name.backend,
                                  machine.torch_backend));
    } else if (name.toolkit) {
        judge_toolkit(name, machine, judgement);
    }
}

}  // namespace

bool is_for_backend(const VariantName& name, const TargetKind& kind) {
    return name.backend == kind.name ||
           (!name.backend.empty() && name.backend == kind.variant_token);
}

Judgement judge_name(const VariantName& name, const Machine& machine) {
    Judgement judgement;
    if (name.is_compiled()) {
        judge_platform(name, machine.devices.front(), judgement);
    }
    judge_backend(name, machine, judgement);
    judge_framework(name, machine, judgement);
    return judgement;
}

bool name_may_fit(std::string_view variant, const Machine& machine) {
    const auto name = VariantName::parse(variant);
    return name && judge_name(*name, machine).verdict() != Verdict::no;
}

std::string_view framework_title(Framework framework) {
    switch (framework) {
        case Framework::torch:
        case Framework::torch_stable_abi:
            return "Torch";
        case Framework::tvm_ffi:
            return "tvm-ffi";
        case Framework::mlx:
            return "MLX";
        case Framework::sdk:
            break;
    }
    return "no framework";
}

std::optional<Version> framework_version_on(const Machine& machine, Framework framework) {
    if (framework == Framework::mlx || framework == Framework::sdk) {
        return std::nullopt;
    }
    const auto version =
        machine.devices.front().version(framework == Framework::tvm_ffi ? "tvm_ffi" : "torch");
    return version ? std::optional(version->major_minor()) : std::nullopt;
}

}  // namespace khub
