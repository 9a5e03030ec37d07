#include "project/fleet.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "backend/backends.hpp"
#include "catalog/catalog.hpp"
#include "target/predicate.hpp"
#include "target/target_parser.hpp"

namespace khub {
namespace {

/// Without the features of a target id, as in `gfx942:xnack-`. A CPU's arch is its `machine`.
std::optional<std::string> arch_of(const Machine& machine, const Target& device) {
    const auto arch = device.string(machine.kind.is_host ? "machine" : "arch");
    return arch ? std::optional(split(*arch, ':').front()) : std::nullopt;
}

bool is_like(const Machine& machine, const Machine& target) {
    if (machine.kind.name != target.kind.name) {
        return false;
    }
    for (const Target& device : machine.devices) {
        for (const Target& other : target.devices) {
            const auto ours = arch_of(machine, device);
            const auto theirs = arch_of(target, other);
            if (!ours || !theirs || ours == theirs) {
                return true;
            }
        }
    }
    return false;
}

}  // namespace

const Machine& Fleet::machine_of(const std::string& name) {
    const std::string key = to_lower(name);
    if (const auto known = machines_.find(key); known != machines_.end()) {
        return known->second;
    }
    Value named = Value::object();
    std::string spelling = name;
    for (const ProjectTarget& target : targets_) {
        named.set(target.name, target.spec);
        spelling = to_lower(target.name) == key ? target.name : spelling;
    }
    try {
        const Backends& backends = services_->backends();
        const TargetParser parser(backends, services_->catalog().tags(), std::move(named));
        return machines_.emplace(key, portable_machine(backends, parser.parse(spelling)))
            .first->second;
    } catch (const Error& error) {
        throw error.with_context(fmt::format("the project's target `{}`", spelling));
    }
}

std::vector<Machine> Fleet::machines() {
    std::vector<Machine> all;
    for (const ProjectTarget& target : targets_) {
        all.emplace_back(machine_of(target.name)).name = target.name;
    }
    return all;
}

bool Fleet::applies(const Request& request, const Machine& machine) {
    if (!request.when.is_null()) {
        const Predicate when = Predicate::parse(request.when);
        const std::vector<Target>& devices = machine.devices;
        if (std::all_of(devices.begin(), devices.end(), [&](const Target& device) {
                return when.evaluate_hardware(device).verdict() == Verdict::no;
            })) {
            return false;
        }
    }
    if (request.targets.empty()) {
        return true;
    }
    // Two targets may differ only in their Torch, so one that is named counts as itself alone.
    const std::string base = to_lower(machine.name);
    if (std::any_of(targets_.begin(), targets_.end(),
                    [&](const ProjectTarget& target) { return to_lower(target.name) == base; })) {
        return contains(request.targets, base);
    }
    return std::any_of(request.targets.begin(), request.targets.end(),
                       [&](const std::string& name) { return is_like(machine, machine_of(name)); });
}

}  // namespace khub
