#include "command.hpp"
#include "install/inventory/inventory.hpp"
#include "installed_view.hpp"

namespace khub {
namespace {

int run_list(Services& services, Console& console) {
    Value kernels = Value::array();
    std::vector<Strings> rows;
    for (const InventoryEntry& entry : take_inventory(services)) {
        const auto& link = entry.link;
        kernels.push_back(
            build_json(entry.build)
                .set("module", link ? Value(link->module) : Value())
                .set("verdict", link ? Value(to_string(link->judgement.verdict())) : Value())
                .set("direct", !link || link->direct));
        rows.push_back({release_name(entry.build), entry.build.variant,
                        !link          ? "(not linked)"
                        : link->direct ? link->module
                                       : link->module + " (dependency)"});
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
