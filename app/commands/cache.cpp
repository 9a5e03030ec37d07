#include <fmt/format.h>

#include "author/build/tool_cache.hpp"
#include "base/value.hpp"
#include "command.hpp"
#include "console.hpp"
#include "project/run.hpp"
#include "source/services.hpp"
#include "store/collection.hpp"
#include "store/store.hpp"
#include "store/uses.hpp"

namespace khub {
namespace {

/// How the `cache` commands name a build in their JSON.
inline Value describe_stored_build(const Store& store, const BuildKey& key) {
    return Value::object({{"kernel", key.repo.to_string()},
                          {"commit", key.commit},
                          {"variant", key.variant},
                          {"path", store.build_folder(key).native()}});
}

void define_cache_dir(Command& root) {
    root.add_to_group("cache", "dir", "Print the cache's folder").example("khub cache dir").action =
        [](Services& services, Console& console) {
            const std::string folder = services.settings().cache_roots().front();
            console.result(
                Value::object({{"path", folder}, {"source", services.settings().cache().source}}));
            console.line(folder);
            return 0;
        };
}

struct CacheGcOptions : CollectionOptions {
    bool keep_toolchains = false;
};

int run_cache_gc(const CacheGcOptions& options, Services& services, Console& console) {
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
    const RemovedTools tools =
        options.keep_toolchains ? RemovedTools() : remove_unused_tools(options.dry_run);
    for (const std::string& name : tools.names) {
        console.line(fmt::format("{} the toolchain {}", verb, name));
    }
    total.bytes_freed += tools.bytes;
    if (total.leftovers > 0) {
        console.line(fmt::format("{} {}", verb, count_of(total.leftovers, "unfinished download")));
    }
    console.line(fmt::format("{} {}, keeping {}", options.dry_run ? "Would free" : "Freed",
                             format_size(total.bytes_freed), count_of(total.kept, "build")));
    console.result(Value::object({{"removed", std::move(removed)},
                                  {"toolchains", tools.names},
                                  {"kept", total.kept},
                                  {"bytes_freed", total.bytes_freed},
                                  {"dry_run", options.dry_run}}));
    return 0;
}

void define_cache_gc(Command& root) {
    const auto options = std::make_shared<CacheGcOptions>();
    root.add_to_group("cache", "gc", "Remove the builds that no project or environment uses")
        .example("khub cache gc --dry-run")
        .flag("--dry-run", options->dry_run, "Say what would go, and change nothing")
        .flag("--forget-other-hosts", options->forget_other_hosts,
              "Also remove builds whose only users are on other hosts and cannot be seen from here")
        .flag("--keep-toolchains", options->keep_toolchains,
              "Keep the compilers and headers that `khub build` has fetched")
        .runs(options, run_cache_gc);
}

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

void define_cache_list(Command& root) {
    root.add_to_group("cache", "list", "List the cached builds, and what uses them")
        .example("khub cache list")
        .action = run_cache_list;
}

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

void define_cache_verify(Command& root) {
    root.add_to_group("cache", "verify", "Hash every cached build again")
        .example("khub cache verify")
        .action = run_cache_verify;
}

}  // namespace

void define_cache(Command& root) {
    define_cache_dir(root);
    define_cache_gc(root);
    define_cache_list(root);
    define_cache_verify(root);
}

}  // namespace khub
