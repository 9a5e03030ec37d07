#include "install/inventory/inventory.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "environment/python_environment.hpp"
#include "source/local_sources.hpp"

namespace khub {
namespace {

/// Finds an inventory's entries by id, alias or import name.
class InventoryIndex {
public:
    InventoryIndex(Services& services, const std::vector<InventoryEntry>& inventory)
        : services_(services), inventory_(inventory) {
        for (std::size_t index = 0; index < inventory.size(); ++index) {
            const InventoryEntry& entry = inventory[index];
            by_name_[to_lower(entry.build.repo.to_string())].insert(index);
            by_import_name_[python_name(to_lower(entry.build.repo.name()))].insert(index);
            for (const std::string& name : entry.link ? entry.link->names : Strings()) {
                by_name_[to_lower(name)].insert(index);
            }
        }
    }

    std::vector<InventoryEntry> select(const Spec& spec) {
        const Requirement wanted = spec.is_folder ? Requirement{local_repo_id(spec.name)}
                                                  : requirement_of(services_, spec);
        const std::string name = to_lower(spec.name);
        std::set<std::size_t> named = by_name_[to_lower(wanted.repo.to_string())];
        for (const auto* more : {&by_name_[name], &by_import_name_[python_name(name)]}) {
            named.insert(more->begin(), more->end());
        }
        std::vector<InventoryEntry> selected;
        for (const std::size_t index : named) {
            if (satisfies(inventory_[index].build, wanted)) {
                selected.push_back(inventory_[index]);
            }
        }
        if (selected.empty()) {
            throw not_installed(spec, wanted);
        }
        return selected;
    }

private:
    [[nodiscard]] Error not_installed(const Spec& spec, const Requirement& wanted) const {
        Strings names;
        for (const InventoryEntry& entry : inventory_) {
            names.push_back(contains(spec.name, "/") ? entry.build.repo.to_string()
                                                     : entry.build.repo.name());
        }
        const std::string suggestion =
            contains(names, spec.name) ? "" : did_you_mean(spec.name, names);
        return Error(Errc::not_found, fmt::format("`{}` is not installed", wanted.to_string()))
            .with_hint(suggestion.empty() ? "`khub list` shows what is" : suggestion);
    }

    Services& services_;
    const std::vector<InventoryEntry>& inventory_;
    std::map<std::string, std::set<std::size_t>> by_name_;
    std::map<std::string, std::set<std::size_t>> by_import_name_;
};

/// Removes the builds that nothing uses. For one whose folder is in `named`, having been installed
/// without a link is no use.
void remove_unused(const std::vector<LinkedBuild>& builds, const std::set<fs::path>& named,
                   Reporter& reporter) {
    std::map<fs::path, std::vector<const LinkedBuild*>> by_store;
    for (const LinkedBuild& build : builds) {
        by_store[store_of(build, reporter).root()].push_back(&build);
    }
    for (const auto& [root, stored] : by_store) {
        const Store store(root, reporter);
        auto uses = store.uses();
        std::map<RepoId, std::set<BuildKey>> unused;
        for (const LinkedBuild* build : stored) {
            if (std::ranges::all_of(uses[key_of(*build)], [&](const BuildUse& use) {
                    return use.kind == BuildUse::Kind::direct && named.contains(build->folder);
                })) {
                unused[build->repo].insert(key_of(*build));
            }
        }
        for (const auto& [repo, keys] : unused) {
            try {
                store.remove(repo, keys);
            } catch (const Error& error) {
                reporter.warning(
                    fmt::format("`{}` stays in the cache: {}", repo.to_string(), error.message()));
            }
        }
    }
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
    std::set<fs::path> listed;
    for (const InventoryEntry& entry : inventory) {
        listed.insert(entry.build.folder);
    }
    const auto& project = services.settings().project();
    const auto is_ours = [&project](const BuildUse& use) {
        return use.kind == BuildUse::Kind::direct ||
               (project && use.witness.parent_path() == project->folder);
    };
    for (const fs::path& root : services.settings().cache_roots()) {
        const Store store(root, services.reporter());
        auto uses = store.uses();
        for (const Receipt& receipt : store.receipts()) {
            const fs::path folder = store.build_folder(receipt.key());
            if (std::ranges::any_of(uses[receipt.key()], is_ours) && listed.insert(folder).second) {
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
    return InventoryIndex(services, inventory).select(spec);
}

std::vector<InventoryEntry> uninstall(Services& services, const std::vector<Spec>& specs) {
    const std::vector<InventoryEntry> inventory = take_inventory(services);
    InventoryIndex index(services, inventory);
    std::vector<InventoryEntry> going;
    std::set<fs::path> named;
    for (const Spec& spec : specs) {
        for (InventoryEntry& entry : index.select(spec)) {
            if (named.insert(entry.build.folder).second) {
                going.push_back(std::move(entry));
            }
        }
    }
    std::set<RepoId> needed;
    for (const InventoryEntry& entry : inventory) {
        if (entry.link && entry.link->direct && !named.contains(entry.build.folder)) {
            for (const LinkedBuild& dependency : entry.link->dependencies) {
                needed.insert(dependency.repo);
            }
        }
    }
    std::ranges::copy_if(inventory, std::back_inserter(going), [&](const InventoryEntry& entry) {
        return entry.link && !entry.link->direct && !named.contains(entry.build.folder) &&
               !needed.contains(entry.build.repo);
    });

    std::vector<Link> links;
    std::vector<LinkedBuild> builds;
    for (const InventoryEntry& entry : going) {
        if (entry.store) {
            builds.push_back(entry.build);
        }
        if (entry.link) {
            links.push_back(*entry.link);
            std::ranges::copy(entry.link->dependencies, std::back_inserter(builds));
        }
    }
    if (!links.empty()) {
        remove_links(*services.python(), links);
    }
    for (const Link& link : links) {
        for (const std::string& owner : link.direct ? link.owners : Strings()) {
            if (owner != plain_install && !is_vanished_project(owner)) {
                services.reporter().warning(fmt::format(
                    "the project in {} still depends on `{}`; `khub remove` takes it out of there",
                    owner, link.build.repo.to_string()));
            }
        }
    }
    remove_unused(builds, named, services.reporter());
    return going;
}

}  // namespace khub
