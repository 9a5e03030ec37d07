#include "project_view.hpp"

namespace khub {
namespace {

struct TargetAddFlags {
    std::string name;
    std::string spec;
};

int run_target_add(const TargetAddFlags& flags, Services& services, Console& console) {
    const auto project = Project::find(services);
    const bool is_new = !project || project->file().find_target(flags.name) == nullptr;
    const EditResult result = add_target(services, flags.name, flags.spec);
    console.line((is_new ? "Added the target " : "Replaced the target ") + flags.name);
    console.result(Value::object({{"changes", report_pin_changes(console, result.changes)}}));
    return 0;
}

}  // namespace

void define_target_add(Command& root) {
    const auto flags = std::make_shared<TargetAddFlags>();
    root.add_to_group("target", "add", "Name a machine that the project's lock must fit")
        .example("khub target add h100 nvidia/h100,torch=2.13,cuda=13.0")
        .argument("NAME", &flags->name, "What the project calls it")
        .required()
        .argument("SPEC", &flags->spec, "The target, with its framework and toolkit")
        .required()
        .runs(flags, run_target_add);
}

}  // namespace khub
