#include <fmt/format.h>

#include <algorithm>

#include "backend/backends.hpp"
#include "base/json.hpp"
#include "command.hpp"
#include "console.hpp"
#include "source/services.hpp"
#include "target/json_file.hpp"
#include "target/predicate.hpp"
#include "target/target_parser.hpp"
#include "target_view.hpp"

namespace khub {
namespace {

struct TargetMatchOptions {
    std::string predicate;
    std::optional<std::string> task;
};

Value read_json_argument(const std::string& text, std::string_view origin) {
    return text.starts_with('@') ? read_user_json(text.substr(1), max_target_bytes)
                                 : parse_json(text, origin);
}

/// The accelerators of each `--target` or of this machine, and its CPU where it has none.
std::vector<Target> devices_to_test(Services& services) {
    std::vector<std::vector<Target>> machines;
    for (const std::string& spec : services.settings().options().targets) {
        machines.push_back(read_machine(services, spec));
    }
    if (machines.empty()) {
        std::vector<Target>& probed = machines.emplace_back();
        for (const Probe& probe : services.backends().probe_all()) {
            if (probe.backend != host_kind) {
                probed.insert(probed.end(), probe.devices.begin(), probe.devices.end());
            }
        }
        probed.push_back(services.backends().probe_host());
    }
    std::vector<Target> devices;
    for (const std::vector<Target>& machine : machines) {
        const bool accelerated = std::any_of(machine.begin(), machine.end(),
                                             [](const Target& one) { return one.has_host(); });
        std::copy_if(machine.begin(), machine.end(), std::back_inserter(devices),
                     [accelerated](const Target& one) { return one.has_host() == accelerated; });
    }
    return devices;
}

int run_target_match(const TargetMatchOptions& options, Services& services, Console& console) {
    const auto predicate = Predicate::parse(read_json_argument(options.predicate, "the predicate"));
    const auto task =
        options.task ? std::optional(Task::parse(read_json_argument(*options.task, "the task")))
                     : std::nullopt;
    Judgement overall;
    for (const Target& target : devices_to_test(services)) {
        const Judgement judgement = predicate.evaluate(target, task ? &*task : nullptr);
        overall.merge(judgement);
        console.line(fmt::format("{}: {}", target.to_string(), to_string(judgement.verdict())));
        for (const std::string& reason : judgement.texts()) {
            console.line("  " + reason);
        }
    }
    console.result(
        Value::object({{"verdict", to_string(overall.verdict())}, {"reasons", overall.texts()}}));
    return overall.verdict() == Verdict::yes ? 0 : exit_status(Errc::no_matching_build);
}

}  // namespace

void define_target_match(Command& root) {
    const auto options = std::make_shared<TargetMatchOptions>();
    root.add_to_group("target", "match", "Test a predicate; exit 0 if it holds, else 3")
        .example(R"(khub target match '{"type":"Capability","value":">=9.0"}')")
        .example("khub target match @needs.json --target amd/mi300x")
        .argument("PREDICATE", &options->predicate, "JSON, or @FILE")
        .required()
        .option("--task", "JSON", &options->task, "The sizes of a call, for task predicates")
        .runs(options, run_target_match);
}

}  // namespace khub
