#include "catalog_view.hpp"
#include "command.hpp"
#include "console.hpp"
#include "source/services.hpp"

namespace khub {
namespace {

struct CatalogListOptions {
    std::optional<std::string> section;
};

int run_catalog_list(const CatalogListOptions& options, Services& services, Console& console) {
    Value entries = Value::array();
    std::vector<Strings> rows;
    for (const CatalogItem& item : catalog_items(services.catalog())) {
        if (options.section.value_or(item.section) == item.section) {
            entries.push_back(item.to_json());
            rows.push_back({item.section, item.name, item.summary});
        }
    }
    console.result(Value::object({{"entries", entries}}));
    console.table({"Section", "Name", "Is"}, rows);
    return 0;
}

}  // namespace

void define_catalog_list(Command& root) {
    const auto options = std::make_shared<CatalogListOptions>();
    root.add_to_group("catalog", "list", "List the catalog's entries")
        .example("khub catalog list aliases")
        .argument("SECTION", &options->section, "Only this section")
        .choices(catalog_sections())
        .runs(options, run_catalog_list);
}

}  // namespace khub
