#include "install/this_machine.hpp"

#include <algorithm>
#include <array>

#include "backend/backends.hpp"
#include "environment/python_environment.hpp"
#include "target/target_parser.hpp"

namespace khub {
namespace {

void add_interpreter(Machine& machine, const PythonEnvironment& python) {
    for (Target& device : machine.devices) {
        set_default(device, "python", python.version().to_string());
        set_default(device, "free_threaded", python.free_threaded());
    }
}

/// Adds how the environment's Torch was built to the devices, keeping attributes already set.
void describe_torch(Machine& machine, const PythonEnvironment& python) {
    const auto& torch = python.torch();
    for (Target& device : machine.devices) {
        if (!torch || device.find("torch") == nullptr) {
            continue;
        }
        set_default(device, "torch_prerelease", torch->prerelease);
        set_default(device, "cxx11_abi", python.torch_cxx11_abi());
        if (torch->toolkit && torch->backend == machine.kind.name &&
            !machine.kind.toolkit_attribute.empty()) {
            set_default(device, machine.kind.toolkit_attribute, torch->toolkit->to_string());
        }
    }
}

/// These packages add a device to a CPU build of Torch, and `kernels` then loads that device's
/// builds.
constexpr std::array device_extensions{TorchExtension{"torch_tpu", "tpu"},
                                       TorchExtension{"torch_npu", "cann"}};

const TorchExtension* find_device_extension(const PythonEnvironment& python) {
    const auto* found = std::ranges::find_if(device_extensions, [&](const TorchExtension& each) {
        return python.torch() && python.torch()->backend == host_kind &&
               python.find_module(each.module);
    });
    return found != device_extensions.end() ? found : nullptr;
}

/// The backend whose builds suit the environment's Torch, among those that khub can judge.
std::string backend_of_torch(Services& services, const PythonEnvironment& python) {
    if (const TorchExtension* extension = find_device_extension(python)) {
        if (services.backends().find(extension->backend) != nullptr) {
            return std::string(extension->backend);
        }
        services.reporter().warning(fmt::format(
            "this environment has `{0}`, but khub has no plugin for `{1}` and cannot choose its "
            "builds\n  it takes only those that run on the CPU, as with `--backend {2}`; `kernels` "
            "itself loads the builds for `{1}`",
            extension->module, extension->backend, host_kind));
    }
    return python.torch()->backend;
}

void add_frameworks(Machine& machine, const PythonEnvironment& python) {
    const auto& torch = python.torch();
    machine.torch_backend = torch ? torch->backend : "";
    if (const auto* extension = machine.kind.is_host ? nullptr : find_device_extension(python);
        extension != nullptr && extension->backend == machine.kind.name) {
        machine.torch_backend = extension->backend;
    }
    for (Target& device : machine.devices) {
        if (torch) {
            device.set("torch", torch->version.to_string());
        }
        if (python.tvm_ffi()) {
            device.set("tvm_ffi", python.tvm_ffi()->version.to_string());
        }
        if (python.mlx()) {
            device.set("mlx", true);
        }
    }
    describe_torch(machine, python);
}

std::string backend_for_targets(Services& services, const std::vector<Target>& targets,
                                const PythonEnvironment* frameworks_from) {
    if (const auto& chosen = services.settings().options().backend) {
        return *chosen;
    }
    const Target* accelerator = first_accelerator(targets);
    if (frameworks_from != nullptr && frameworks_from->torch()) {
        const std::string torchs = backend_of_torch(services, *frameworks_from);
        const bool offered = std::ranges::any_of(
            targets, [&torchs](const Target& target) { return target.kind() == torchs; });
        if (torchs == host_kind && accelerator != nullptr && !offered) {
            services.reporter().warning(
                fmt::format("the environment's Torch is built for the CPU, so {} is not used; name "
                            "the target's `torch`, or give `--backend {}`",
                            accelerator->to_string(), accelerator->kind()));
        }
        if (offered || torchs == host_kind) {
            return torchs;
        }
    }
    return accelerator != nullptr ? accelerator->kind() : std::string(host_kind);
}

Destination described_destination(Services& services, const std::vector<Target>& targets) {
    const PythonEnvironment* python = services.python();
    const bool has_frameworks = std::ranges::any_of(targets, names_a_framework);
    const std::string backend =
        backend_for_targets(services, targets, has_frameworks ? nullptr : python);
    Destination destination{.machine = machine_of(services.backends().require(backend).kind(),
                                                  targets, this_platform())};
    if (python == nullptr) {
        destination.no_python_reason = "no Python environment was found";
        return destination;
    }
    if (!has_frameworks) {
        add_frameworks(destination.machine, *python);
    }
    destination.no_python_reason = environment_mismatch(destination.machine, *python);
    if (destination.no_python_reason.empty()) {
        destination.python = python;
        // The build will be linked here, so fill in what the target left open from this
        // environment.
        describe_torch(destination.machine, *python);
        add_interpreter(destination.machine, *python);
    }
    return destination;
}

Destination probed_destination(Services& services) {
    const PythonEnvironment* python = services.python();
    std::optional<std::string> backend = services.settings().options().backend;
    if (!backend && python != nullptr && python->torch()) {
        backend = backend_of_torch(services, *python);
    }
    std::vector<Target> targets;
    std::string no_device_reason;
    for (const Probe& probe : probe_devices(services, backend)) {
        targets.insert(targets.end(), probe.devices.begin(), probe.devices.end());
        if (backend && probe.devices.empty()) {
            no_device_reason = probe.reason;
        }
    }
    if (targets.empty()) {
        targets.push_back(services.backends().probe_host());
    }
    const Target* accelerator = first_accelerator(targets);
    const std::string name =
        backend.value_or(accelerator != nullptr ? accelerator->kind() : std::string(host_kind));
    Destination destination{
        machine_of(services.backends().require(name).kind(), targets, this_platform()), python};
    destination.is_probed = true;
    destination.machine.no_device_reason = no_device_reason;
    if (python != nullptr) {
        describe_environment(destination.machine, *python);
    } else {
        destination.no_python_reason = "no Python environment was found";
    }
    return destination;
}

}  // namespace

std::vector<Probe> probe_devices(Services& services, const std::optional<std::string>& backend) {
    const Backends& backends = services.backends();
    std::vector<Probe> probes;
    if (!backend) {
        probes = backends.probe_all();
    } else if (const TargetKind& kind = backends.require(*backend).kind(); !kind.is_host) {
        probes = {backends.probe(kind.name)};
    }
    for (const Probe& probe : probes) {
        if (probe.status == ProbeStatus::unusable) {
            services.reporter().warning(fmt::format("{} is not usable: {}{}", probe.backend,
                                                    probe.reason,
                                                    probe.fix.empty() ? "" : "; " + probe.fix));
        }
    }
    return probes;
}

void describe_environment(Machine& machine, const PythonEnvironment& python) {
    add_frameworks(machine, python);
    add_interpreter(machine, python);
}

std::string environment_mismatch(const Machine& machine, const PythonEnvironment& python) {
    const Target& device = machine.devices.front();
    if (const HostPlatform here = this_platform();
        device.host().string("machine") != here.machine || device.host().string("os") != here.os) {
        return fmt::format("the target is not {} {}, as this machine is", here.machine, here.os);
    }
    const auto differs = [&device](std::string_view name, const std::optional<Version>& installed) {
        const auto wanted = device.version(name);
        return wanted && wanted->major_minor() != installed;
    };
    if (differs("tvm_ffi",
                python.tvm_ffi() ? std::optional(python.tvm_ffi()->version) : std::nullopt)) {
        return fmt::format("the environment does not have tvm-ffi {}", *device.string("tvm_ffi"));
    }
    if (differs("python", python.version())) {
        return fmt::format("the environment does not have Python {}", *device.string("python"));
    }
    if (device.find("torch") == nullptr) {
        return "";
    }
    const auto& torch = python.torch();
    if (!torch || differs("torch", torch->version)) {
        return fmt::format("the environment does not have Torch {}", *device.string("torch"));
    }
    if (machine.kind.built_into_torch &&
        (torch->backend != machine.kind.name ||
         differs(machine.kind.toolkit_attribute, torch->toolkit))) {
        return fmt::format("the environment's Torch is built for {}{}", torch->backend,
                           torch->toolkit ? " " + torch->toolkit->to_string() : "");
    }
    const auto wanted_abi = device.boolean("cxx11_abi");
    if (wanted_abi && python.torch_cxx11_abi().value_or(*wanted_abi) != *wanted_abi) {
        return "the environment's Torch has the other C++ ABI";
    }
    return "";
}

std::vector<Destination> find_destinations(Services& services, Effort effort) {
    std::vector<Destination> destinations;
    for (const std::string& spec : services.settings().options().targets) {
        destinations.push_back(
            described_destination(services, services.target_parser().parse(spec)));
        destinations.back().machine.name = spec;
    }
    if (destinations.empty()) {
        destinations.push_back(probed_destination(services));
    }
    for (Destination& destination : destinations) {
        destination.effort = effort;
    }
    return destinations;
}

Destination find_destination(Services& services, Effort effort) {
    if (services.settings().options().targets.size() > 1) {
        throw Error(Errc::usage, "this command takes one `--target`")
            .with_hint(
                "run it once for each, or list the targets in a project and use `khub sync`");
    }
    return find_destinations(services, effort).front();
}

Destination with_backend(Services& services, Destination destination, const std::string& backend) {
    const TargetKind& kind = services.backends().require(backend).kind();
    const Machine before = destination.machine;
    if (kind.name == before.kind.name) {
        return destination;
    }
    std::vector<Target> targets = before.devices;
    std::string no_device_reason;
    for (const Probe& probe :
         destination.is_probed ? probe_devices(services, backend) : std::vector<Probe>()) {
        targets.insert(targets.end(), probe.devices.begin(), probe.devices.end());
        no_device_reason = probe.devices.empty() ? probe.reason : "";
    }
    Machine& machine = destination.machine = machine_of(kind, targets, this_platform());
    // If a target names Torch, assume that Torch is built for the target's original backend.
    machine.torch_backend = before.torch_backend.empty() && !destination.is_probed
                                ? before.kind.name
                                : before.torch_backend;
    machine.no_device_reason = no_device_reason;
    machine.name = before.name;
    if (destination.python != nullptr) {
        describe_torch(machine, *destination.python);
    }
    return destination;
}

Destination destination_for_target(Services& services, Machine machine, Effort effort) {
    const PythonEnvironment* python = services.python();
    const bool is_alike = python != nullptr && environment_mismatch(machine, *python).empty();
    return {std::move(machine), is_alike ? python : nullptr, "", effort};
}

Machine portable_machine(const Backends& backends, const std::vector<Target>& targets) {
    const Target* accelerator = first_accelerator(targets);
    Machine machine = machine_of(
        backends.require(accelerator != nullptr ? accelerator->kind() : std::string(host_kind))
            .kind(),
        targets, {"x86_64", "linux"});
    const Target& device = machine.devices.front();
    const std::string& toolkit = machine.kind.toolkit_attribute;
    if (!names_a_framework(device) || (!toolkit.empty() && device.find(toolkit) == nullptr)) {
        throw Error(Errc::invalid_input,
                    fmt::format("the target {} does not name {}", device.to_string(),
                                names_a_framework(device) ? "its toolkit" : "a framework"))
            .with_note(
                "a project's target must say all that decides a build, so that the lock is the "
                "same everywhere")
            .with_hint(
                names_a_framework(device)
                    ? fmt::format("add `{}=VERSION`, the toolkit that its framework was built with",
                                  toolkit)
                    : fmt::format(
                          "add `torch=VERSION` or `tvm_ffi=VERSION`{}",
                          toolkit.empty() ? "" : fmt::format(", and `{}=VERSION`", toolkit)));
    }
    return machine;
}

}  // namespace khub
