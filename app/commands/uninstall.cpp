#include <fmt/format.h>

#include "command.hpp"
#include "install/inventory.hpp"
#include "installed_view.hpp"

namespace khub {
namespace {

int run_uninstall(const Strings& names, Services& services, Console& console) {
    std::vector<Spec> specs;
    for (const std::string& name : names) {
        specs.push_back(Spec::parse(name));
    }
    Value removed = Value::array();
    for (const InventoryEntry& entry : uninstall(services, specs)) {
        removed.push_back(build_json(entry.build));
        console.line(fmt::format("Uninstalled {} ({})", entry.build.release().to_string(),
                                 entry.build.variant));
    }
    console.result(Value::object({{"kernels", removed}}));
    return 0;
}

}  // namespace

void define_uninstall(Command& root) {
    auto names = std::make_shared<Strings>();
    root.add("uninstall", Section::using_kernels, "Remove kernels, and what only they needed")
        .example("khub uninstall flash-attn")
        .argument("SPEC", names.get(), "An installed kernel")
        .required()
        .runs(names, run_uninstall);
}

}  // namespace khub
