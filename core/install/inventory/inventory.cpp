#include "install/inventory/inventory.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "environment/python_environment.hpp"
#include "install/sources.hpp"

namespace khub {
namespace {

std::vector<Store> stores_of(Services& services) {
    std::vector<Store> stores;
    for (const fs::path& root : services.settings().cache_roots()) {
        stores.emplace_back(root, services.reporter());
    }
    return stores;
}

bool is_named(const InventoryEntry& entry, const std::string& name, const RepoId& repo) {
    const bool is_bare = !contains(name, "/");
    return entry.build.repo.same_as(repo) ||
           (is_bare &&
            python_name(to_lower(entry.build.repo.name())) == python_name(to_lower(name))) ||
           (entry.link && is_also_called(*entry.link, name));
}

}  // namespace

std::vector<InventoryEntry> take_inventory(Services& services) {
    std::vector<InventoryEntry> inventory;
    const PythonEnvironment* python = services.python();
    for (const Link& link : python != nullptr ? list_links(*python) : std::vector<Link>()) {
        const Store store = store_of(link.build, services.reporter());
        const auto receipt = store.find(key_of(link.build));
        inventory.push_back(
            {link.build, link, receipt ? std::optional(store) : std::nullopt, receipt});
    }
    for (const Store& store : stores_of(services)) {
        for (const Receipt& receipt : store.receipts()) {
            const fs::path folder = store.build_folder(receipt.key());
            const auto uses = store.uses(receipt.key());
            const auto& project = services.settings().project();
            const bool is_wanted =
                std::any_of(uses.begin(), uses.end(), [&project](const BuildUse& use) {
                    return use.kind == BuildUse::Kind::direct ||
                           (project && use.witness.parent_path() == project->folder);
                });
            if (is_wanted && std::none_of(inventory.begin(), inventory.end(),
                                          [&folder](const InventoryEntry& entry) {
                                              return entry.build.folder == folder;
                                          })) {
                inventory.push_back({{receipt.repo, receipt.version, receipt.revision,
                                      receipt.commit, receipt.build.variant, folder},
                                     std::nullopt,
                                     store,
                                     receipt});
            }
        }
    }
    std::stable_sort(inventory.begin(), inventory.end(),
                     [](const InventoryEntry& a, const InventoryEntry& b) {
                         return std::tie(a.build.repo, a.build.version) <
                                std::tie(b.build.repo, b.build.version);
                     });
    return inventory;
}

std::vector<InventoryEntry> select_installed(Services& services,
                                             const std::vector<InventoryEntry>& inventory,
                                             const Spec& spec) {
    const Requirement wanted =
        spec.is_folder ? Requirement{local_repo_id(spec.name)} : requirement_of(services, spec);
    std::vector<InventoryEntry> selected;
    Strings names;
    for (const InventoryEntry& entry : inventory) {
        add_unique(names, contains(spec.name, "/") ? entry.build.repo.to_string()
                                                   : entry.build.repo.name());
        if (is_named(entry, spec.name, wanted.repo) && satisfies(entry.build, wanted)) {
            selected.push_back(entry);
        }
    }
    if (selected.empty()) {
        const std::string suggestion =
            contains(names, spec.name) ? "" : did_you_mean(spec.name, names);
        throw Error(Errc::not_found, fmt::format("`{}` is not installed", wanted.to_string()))
            .with_hint(suggestion.empty() ? "`khub list` shows what is" : suggestion);
    }
    return selected;
}

}  // namespace khub
