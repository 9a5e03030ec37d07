#include "command.hpp"
#include "console.hpp"
#include "source/services.hpp"
#include "target_view.hpp"

namespace khub {
namespace {

struct TargetShowOptions {
    std::optional<std::string> spec;
};

int run_target_show(const TargetShowOptions& options, Services& services, Console& console) {
    const Strings specs =
        options.spec ? Strings{*options.spec} : services.settings().options().targets;
    if (specs.size() != 1) {
        throw Error(Errc::usage, "name one target to show")
            .with_hint(
                "try `khub target show nvidia/h100`, or `khub target probe` for this machine");
    }
    const std::vector<Target> targets = read_machine(services, specs.front());
    console.result(targets.size() == 1 ? targets.front().to_json() : machine_json(targets));
    for (const Target& target : targets) {
        print_target(console, target, true);
    }
    return 0;
}

}  // namespace

void define_target_show(Command& root) {
    const auto options = std::make_shared<TargetShowOptions>();
    root.add_to_group("target", "show", "Check a target, and show all that it means")
        .example("khub target show nvidia/h100,torch=2.13,cuda=13.0")
        .example("khub target show amd/mi300x --json")
        .argument("TARGET", &options->spec, "What --target takes")
        .runs(options, run_target_show);
}

}  // namespace khub
