#include "scan/scan_target.hpp"

#include <algorithm>

#include "backend/backends.hpp"
#include "environment/python_environment.hpp"
#include "install/this_machine.hpp"
#include "target/target_parser.hpp"

namespace khub {

ScanTarget ScanTarget::find(Services& services) {
    const GlobalOptions& options = services.settings().options();
    if (options.targets.size() > 1) {
        throw Error(Errc::usage, "this command takes one `--target`")
            .with_hint("run it once for each");
    }
    if (!options.targets.empty()) {
        ScanTarget target{services.target_parser().parse(options.targets.front()), true,
                          options.backend};
        if (const auto os = target.devices.front().host().string("os"); os && os != "linux") {
            throw Error(Errc::usage,
                        fmt::format("khub scans only for Linux, and the target has {}", *os));
        }
        return target;
    }
    ScanTarget target{.backend = options.backend};
    for (const Probe& probe : probe_devices(services, options.backend)) {
        target.devices.insert(target.devices.end(), probe.devices.begin(), probe.devices.end());
    }
    if (target.devices.empty()) {
        target.devices.push_back(services.backends().probe_host());
    }
    return target;
}

std::optional<std::string> ScanTarget::stated_cpu() const {
    return is_described ? devices.front().host().string("machine") : std::nullopt;
}

Machine ScanTarget::machine_for(const Backends& backends, const PythonEnvironment* python,
                                const std::string& cpu) const {
    const Target* accelerator = first_accelerator(devices);
    std::string kind = accelerator != nullptr ? accelerator->kind() : std::string(host_kind);
    if (python != nullptr && python->torch() && python->torch()->backend != host_kind) {
        const std::string& torchs = python->torch()->backend;
        const bool has_device = std::ranges::any_of(
            devices, [&](const Target& device) { return device.kind() == torchs; });
        // A machine that builds images often has no GPU, so follow the backend of the image's
        // Torch.
        if (has_device ||
            (accelerator == nullptr && !is_described && backends.find(torchs) != nullptr)) {
            kind = torchs;
        }
    }
    Machine machine =
        machine_of(backends.require(backend.value_or(kind)).kind(), devices, {cpu, "linux"});
    for (Target& device : machine.devices) {
        if (!is_described) {
            device.set_on_host("machine", cpu);
        }
        if (python != nullptr && python->root().is_foreign()) {
            device.set_on_host("glibc", nullptr).set_on_host("glibcxx", nullptr);
        }
    }
    return machine;
}

}  // namespace khub
