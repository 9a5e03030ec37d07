#include <fmt/format.h>

#include "backend/backends.hpp"
#include "command.hpp"
#include "console.hpp"
#include "source/services.hpp"
#include "target_view.hpp"

namespace khub {
namespace {

int run_target_probe(Services& services, Console& console) {
    std::vector<Target> targets;
    Value backends = Value::array();
    for (const Probe& probe : services.backends().probe_all(ProbeMode::fresh)) {
        targets.insert(targets.end(), probe.devices.begin(), probe.devices.end());
        backends.push_back(Value::object({{"name", probe.backend},
                                          {"status", to_string(probe.status)},
                                          {"reason", probe.reason},
                                          {"fix", probe.fix}}));
        const std::string finding = fmt::format("{}: {}", probe.backend, probe.reason);
        if (probe.status == ProbeStatus::absent) {
            console.detail(finding);
        } else if (probe.status == ProbeStatus::unusable || !probe.reason.empty()) {
            console.warning(probe.fix.empty() ? finding
                                              : fmt::format("{}\n  fix: {}", finding, probe.fix));
        }
    }
    console.result(machine_json(targets).set("backends", backends));
    for (const Target& target : targets) {
        print_target(console, target, false);
    }
    // Throws when even the CPU could not be probed.
    static_cast<void>(services.backends().probe_host());
    return 0;
}

}  // namespace

void define_target_probe(Command& root) {
    root.add_to_group("target", "probe", "Describe this machine's devices and its CPU")
        .example("khub target probe")
        .example("khub target probe --json > node.json")
        .action = run_target_probe;
}

}  // namespace khub
