#include "catalog/catalog.hpp"
#include "command.hpp"
#include "console.hpp"
#include "source/services.hpp"

namespace khub {
namespace {

struct TargetListOptions {
    std::string word;
};

int run_target_list(const TargetListOptions& options, Services& services, Console& console) {
    const TargetParser parser = services.target_parser();
    Value listed = Value::array();
    std::vector<Strings> rows;
    const auto add = [&](const std::string& name, const Value& spec, const std::string& source) {
        if (!contains(to_lower(name), to_lower(options.word))) {
            return;
        }
        try {
            const Target target = parser.read(spec).front();
            listed.push_back(
                Value::object({{"name", name}, {"source", source}, {"target", target.to_json()}}));
            rows.push_back({name, target.kind(), target.string("arch").value_or(""),
                            target.host().string("machine").value_or(""), source});
        } catch (const Error& error) {
            console.warning(error.with_context(name).message());
        }
    };

    const Value named = services.settings().named_targets();
    for (const Value& target : named.members()) {
        add(target.key(), target.key(), "project");
    }
    const Catalog& catalog = services.catalog();
    for (const auto& [tag, config] : catalog.tags()) {
        add(tag, Value::object({{"tag", tag}}), catalog.source_of(Catalog::Section::targets, tag));
    }
    console.result(Value::object({{"tags", listed}}));
    console.table({"Name", "Kind", "Arch", "Machine", "From"}, rows);
    return 0;
}

}  // namespace

void define_target_list(Command& root) {
    const auto options = std::make_shared<TargetListOptions>();
    root.add_to_group("target", "list", "List the project's targets and the catalog's tags")
        .example("khub target list")
        .example("khub target list amd/")
        .argument("WORD", &options->word, "Only names that contain this")
        .runs(options, run_target_list);
}

}  // namespace khub
