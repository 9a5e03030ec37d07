#include "backend/backends.hpp"
#include "base/json.hpp"
#include "command.hpp"
#include "console.hpp"
#include "source/services.hpp"
#include "target/target_builder.hpp"

namespace khub {
namespace {

struct TargetKindsOptions {
    std::optional<std::string> kind;
};

void print_options(Console& console, const TargetKind& kind) {
    std::vector<Strings> rows;
    for (const auto* list : {&kind.options, &common_options()}) {
        for (const TargetOption& option : *list) {
            rows.push_back({option.name, std::string(to_string(option.type)),
                            option.default_value.is_null() ? "" : to_json(option.default_value),
                            option.help});
        }
    }
    console.line();
    console.table({"Option", "Type", "Default", "Meaning"}, rows);
}

int run_target_kinds(const TargetKindsOptions& options, Services& services, Console& console) {
    const Backends& backends = services.backends();
    const auto shown =
        options.kind ? std::vector{&backends.require(require_kind(backends, *options.kind).name)}
                     : backends.all();
    for (const Error& problem : options.kind ? std::vector<Error>() : backends.problems()) {
        console.warning(problem.message());
    }

    Value kinds = Value::array();
    std::vector<Strings> rows;
    for (const Backend* backend : shown) {
        const TargetKind& kind = backend->kind();
        kinds.push_back(kind.to_json().set("plugin", backend->path().string()));
        rows.push_back({kind.name, std::to_string(kind.device_type), join(kind.default_keys, " "),
                        kind.summary});
    }
    Value common = Value::array();
    for (const TargetOption& option : common_options()) {
        common.push_back(option.to_json());
    }
    console.result(Value::object({{"kinds", kinds}, {"common_options", common}}));
    console.table({"Kind", "DLPack", "Keys", "For"}, rows);
    if (options.kind) {
        print_options(console, shown.front()->kind());
    }
    return 0;
}

}  // namespace

void define_target_kinds(Command& root) {
    const auto options = std::make_shared<TargetKindsOptions>();
    root.add_to_group("target", "kinds", "List the kinds of target, or the options of one")
        .example("khub target kinds")
        .example("khub target kinds cuda")
        .argument("KIND", &options->kind, "Show this kind's options")
        .runs(options, run_target_kinds);
}

}  // namespace khub
