#include <fmt/format.h>

#include "command.hpp"
#include "environment/startup_file.hpp"
#include "install/inventory.hpp"
#include "install/linking.hpp"
#include "installed_view.hpp"

namespace khub {
namespace {

constexpr const char* repair_hint = "; `khub sync` or `khub install` repairs it";

int run_list(Services& services, Console& console) {
    Value kernels = Value::array();
    std::vector<Strings> rows;
    const auto& project = services.settings().project();
    const auto folder = project ? std::optional(project->folder) : std::nullopt;
    Witnesses locks;
    std::set<std::string> modules;
    for (const InventoryEntry& entry : take_inventory(services)) {
        const auto& link = entry.link;
        const LinkState state = link ? state_of_link(*link, folder, locks, console) : LinkState();
        kernels.push_back(
            build_json(entry.build)
                .set("module", link ? Value(link->module) : Value())
                .set("verdict", link ? Value(to_string(link->judgement.verdict())) : Value())
                .set("direct", !link || link->direct)
                .set("state", link ? Value(to_string(state.kind)) : Value())
                .set("problem", state.problem.empty() ? Value() : Value(state.problem)));
        std::string imported = "(not linked)";
        if (link) {
            modules.insert(link->module);
            imported = link->module + (link->direct ? "" : " (dependency)");
        }
        if (state.kind != LinkState::Kind::ok) {
            imported += fmt::format(" ({})", to_string(state.kind));
            console.warning(state.problem + repair_hint);
        }
        rows.push_back({entry.build.release().to_string(), entry.build.variant, imported});
    }
    const PythonEnvironment* python = services.python();
    for (const std::string& module : python != nullptr ? list_link_modules(*python) : Strings()) {
        if (!modules.contains(module)) {
            console.warning(
                fmt::format("the record of the link `{}` is damaged{}", module, repair_hint));
        }
    }
    if (const std::string damage = python != nullptr ? hook_damage(*python) : ""; !damage.empty()) {
        console.warning(damage + repair_hint);
    }
    console.result(Value::object({{"kernels", kernels}}));
    if (rows.empty()) {
        console.note("No kernels are installed; try `khub search WORD`");
    } else {
        console.table({"Kernel", "Variant", "Import"}, rows);
    }
    return 0;
}

}  // namespace

void define_list(Command& root) {
    root.add("list", Section::using_kernels, "List the installed kernels")
        .example("khub list --python .venv")
        .action = run_list;
}

}  // namespace khub
