#include <fmt/format.h>

#include "base/json.hpp"
#include "catalog_view.hpp"
#include "command.hpp"
#include "console.hpp"
#include "source/services.hpp"

namespace khub {
namespace {

struct CatalogShowOptions {
    std::string name;
};

int run_catalog_show(const CatalogShowOptions& options, Services& services, Console& console) {
    Value entries = Value::array();
    Strings known;
    for (const CatalogItem& item : catalog_items(services.catalog())) {
        known.push_back(item.name);
        if (to_lower(item.name) == to_lower(options.name)) {
            entries.push_back(item.to_json());
            console.line(fmt::format("{} in {}, from {}", item.name, item.section, item.source));
            console.line(to_pretty_json(item.entry));
        }
    }
    if (entries.items().empty()) {
        const std::string suggestion = did_you_mean(options.name, known);
        throw Error(Errc::not_found, fmt::format("the catalog has no `{}`", options.name))
            .with_hint(suggestion.empty() ? "`khub catalog list` shows what it has" : suggestion);
    }
    console.result(Value::object({{"entries", entries}}));
    return 0;
}

}  // namespace

void define_catalog_show(Command& root) {
    const auto options = std::make_shared<CatalogShowOptions>();
    root.add_to_group("catalog", "show", "Show an entry or a preset, and where it came from")
        .example("khub catalog show flash-attn")
        .argument("NAME", &options->name, "A tag, alias, Python package, operation or preset")
        .required()
        .runs(options, run_catalog_show);
}

}  // namespace khub
