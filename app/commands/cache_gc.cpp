#include <fmt/format.h>

#include "command.hpp"
#include "console.hpp"
#include "project/run/run.hpp"
#include "source/services.hpp"
#include "store/collection.hpp"
#include "stored_build.hpp"

namespace khub {
namespace {

int run_cache_gc(const CollectionOptions& options, Services& services, Console& console) {
    const char* verb = options.dry_run ? "Would remove" : "Removed";
    Value removed = Value::array();
    Collection total;
    for (const fs::path& root : services.settings().cache_roots()) {
        const Store store(root, console);
        const Collection collection = collect_garbage(store, options);
        for (const BuildKey& key : collection.removed) {
            removed.push_back(describe_stored_build(store, key));
            console.line(
                fmt::format("{} {} {:.7} {}", verb, key.repo.to_string(), key.commit, key.variant));
        }
        total.kept += collection.kept;
        total.leftovers += collection.leftovers;
        total.bytes_freed += collection.bytes_freed;
    }
    if (!options.dry_run) {
        sweep_run_plans();
    }
    if (total.leftovers > 0) {
        console.line(fmt::format("{} {}", verb, count_of(total.leftovers, "unfinished download")));
    }
    console.line(fmt::format("{} {}, keeping {}", options.dry_run ? "Would free" : "Freed",
                             format_size(total.bytes_freed), count_of(total.kept, "build")));
    console.result(Value::object({{"removed", std::move(removed)},
                                  {"kept", total.kept},
                                  {"bytes_freed", total.bytes_freed},
                                  {"dry_run", options.dry_run}}));
    return 0;
}

}  // namespace

void define_cache_gc(Command& root) {
    const auto options = std::make_shared<CollectionOptions>();
    root.add_to_group("cache", "gc", "Remove the builds that no project or environment uses")
        .example("khub cache gc --dry-run")
        .flag("--dry-run", options->dry_run, "Say what would go, and change nothing")
        .flag("--forget-other-hosts", options->forget_other_hosts,
              "Also remove builds whose only users are on other hosts and cannot be seen from here")
        .runs(options, run_cache_gc);
}

}  // namespace khub
