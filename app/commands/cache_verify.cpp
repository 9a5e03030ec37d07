#include <fmt/format.h>

#include "command.hpp"
#include "console.hpp"
#include "source/services.hpp"
#include "stored_build.hpp"

namespace khub {
namespace {

int run_cache_verify(Services& services, Console& console) {
    Value builds = Value::array();
    Strings notes;
    std::size_t damaged = 0;
    for (const fs::path& root : services.settings().cache_roots()) {
        const Store store(root, console);
        for (const Receipt& receipt : store.receipts()) {
            Strings problems;
            for (const Damage& damage : store.verify(receipt)) {
                problems.push_back(damage.to_string());
            }
            if (!problems.empty()) {
                ++damaged;
                notes.push_back(fmt::format("in {}: {}", store.build_folder(receipt.key()).native(),
                                            join(problems, "; ")));
            }
            builds.push_back(describe_stored_build(store, receipt.key()).set("problems", problems));
        }
    }
    const std::string all = count_of(builds.items().size(), "build");
    console.result(Value::object({{"builds", std::move(builds)}}));
    if (damaged > 0) {
        throw Error(Errc::integrity, fmt::format("found damage in {} of {}", damaged, all))
            .with_notes(notes)
            .with_hint(
                "delete any file that does not belong; `khub sync` or `khub install` repairs the "
                "rest");
    }
    console.line(fmt::format("Verified {}", all));
    return 0;
}

}  // namespace

void define_cache_verify(Command& root) {
    root.add_to_group("cache", "verify", "Hash every cached build again")
        .example("khub cache verify")
        .action = run_cache_verify;
}

}  // namespace khub
