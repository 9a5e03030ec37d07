#include "command.hpp"
#include "console.hpp"
#include "source/services.hpp"
#include "store/uses.hpp"
#include "stored_build.hpp"

namespace khub {
namespace {

int run_cache_list(Services& services, Console& console) {
    Value builds = Value::array();
    std::vector<Strings> rows;
    for (const fs::path& root : services.settings().cache_roots()) {
        const Store store(root, console);
        auto all_uses = store.uses();
        for (const Receipt& receipt : store.receipts()) {
            Value uses = Value::array();
            Strings users;
            for (const BuildUse& use : all_uses[receipt.key()]) {
                uses.push_back(Value::object(
                    {{"kind", to_string(use.kind)},
                     {"path", use.witness.empty() ? Value() : Value(use.witness.native())}}));
                add_unique(users, std::string(to_string(use.kind)));
            }
            builds.push_back(describe_stored_build(store, receipt.key())
                                 .set("version", receipt.version)
                                 .set("size", receipt.build.size)
                                 .set("uses", std::move(uses)));
            rows.push_back({Release{receipt.repo, receipt.version, receipt.revision}.to_string(),
                            receipt.commit.substr(0, 7), receipt.build.variant,
                            format_size(receipt.build.size),
                            users.empty() ? "none" : join(users, ", ")});
        }
    }
    console.result(Value::object({{"builds", std::move(builds)}}));
    if (rows.empty()) {
        console.note("khub has no builds in the cache");
    } else {
        console.table({"Kernel", "Commit", "Variant", "Size", "Use"}, rows);
    }
    return 0;
}

}  // namespace

void define_cache_list(Command& root) {
    root.add_to_group("cache", "list", "List the cached builds, and what uses them")
        .example("khub cache list")
        .action = run_cache_list;
}

}  // namespace khub
