#include "install/inventory/uninstall.hpp"

#include <fmt/format.h>
#include <algorithm>
#include <functional>
#include "store/installed.hpp"

namespace khub {
namespace {

bool needs(const Link& link, const LinkedBuild& build) {
    return std::any_of(link.dependencies.begin(), link.dependencies.end(),
                       [&build](const LinkedBuild& one) { return one.repo == build.repo; });
}

void remove_if_unused(const Store& store, const BuildKey& key, bool despite_direct_use) {
    const auto uses = store.uses(key);
    const auto is_direct = [](const BuildUse& use) { return use.kind == BuildUse::Kind::direct; };
    if (uses.empty() || (despite_direct_use && std::all_of(uses.begin(), uses.end(), is_direct))) {
        try {
            store.remove(key);
        } catch (const Error& error) {
            store.reporter().warning(
                fmt::format("`{}` stays in the cache: {}", key.repo.to_string(), error.message()));
        }
    }
}

}  // namespace

std::vector<InventoryEntry> uninstall(Services& services, const std::vector<Spec>& specs) {
    std::vector<InventoryEntry> staying = take_inventory(services);
    std::vector<InventoryEntry> going;
    const auto take = [&](const std::function<bool(const InventoryEntry&)>& goes) {
        const auto rest = std::stable_partition(staying.begin(), staying.end(), goes);
        going.insert(going.end(), staying.begin(), rest);
        staying.erase(staying.begin(), rest);
    };
    const std::vector<InventoryEntry> all = staying;
    for (const Spec& spec : specs) {
        for (const InventoryEntry& named : select_installed(services, all, spec)) {
            take([&named](const InventoryEntry& entry) {
                return entry.build.folder == named.build.folder;
            });
        }
    }
    const std::size_t named_count = going.size();
    std::vector<Link> keepers;
    for (const InventoryEntry& entry : staying) {
        if (entry.link && entry.link->direct) {
            keepers.push_back(*entry.link);
        }
    }
    take([&keepers](const InventoryEntry& entry) {
        return entry.link && !entry.link->direct &&
               std::none_of(keepers.begin(), keepers.end(),
                            [&entry](const Link& keeper) { return needs(keeper, entry.build); });
    });

    for (const InventoryEntry& entry : going) {
        if (!entry.link) {
            continue;
        }
        remove_link(*services.python(), *entry.link);
        for (const std::string& owner : entry.link->owners) {
            if (owner != plain_install && entry.link->direct) {
                services.reporter().warning(fmt::format(
                    "the project in {} still depends on `{}`; `khub remove` takes it out of there",
                    owner, entry.build.repo.to_string()));
            }
        }
    }
    for (std::size_t index = 0; index < going.size(); ++index) {
        const InventoryEntry& entry = going[index];
        if (entry.store) {
            remove_if_unused(*entry.store, key_of(entry.build), index < named_count);
        }
        for (const LinkedBuild& dependency :
             entry.link ? entry.link->dependencies : std::vector<LinkedBuild>()) {
            remove_if_unused(store_of(dependency, services.reporter()), key_of(dependency), false);
        }
    }
    return going;
}

}  // namespace khub
