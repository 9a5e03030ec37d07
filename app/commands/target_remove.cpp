#include "project_view.hpp"

namespace khub {
namespace {

int run_target_remove(const std::string& name, Services& services, Console& console) {
    const EditResult result = remove_target(services, name);
    console.line("Removed the target " + name);
    console.result(Value::object({{"changes", report_pin_changes(console, result.changes)}}));
    return 0;
}

}  // namespace

void define_target_remove(Command& root) {
    const auto name = std::make_shared<std::string>();
    root.add_to_group("target", "remove", "Take a target out of the project")
        .example("khub target remove h100")
        .argument("NAME", name.get(), "What the project calls it")
        .required()
        .runs(name, run_target_remove);
}

}  // namespace khub
