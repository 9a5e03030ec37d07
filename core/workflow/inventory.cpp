#include "workflow/inventory.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "environment/link_record.hpp"
#include "environment/python_environment.hpp"
#include "trust/digest.hpp"
#include "workflow/install/sources.hpp"

namespace khub {
namespace {

BuildKey key_of(const LinkedBuild& build) {
    return {build.repo, build.commit, build.variant};
}

std::vector<Store> stores_of(Services& services) {
    std::vector<Store> stores;
    for (const fs::path& root : services.settings().cache_roots()) {
        stores.emplace_back(root, services.reporter());
    }
    return stores;
}

bool is_direct(const BuildUse& use) {
    return use.kind == BuildUse::Kind::direct;
}

bool is_named(const InventoryEntry& entry, const std::string& name, const RepoId& repo) {
    const bool is_bare = !contains(name, "/");
    return entry.build.repo.same_as(repo) ||
           (is_bare &&
            python_name(to_lower(entry.build.repo.name())) == python_name(to_lower(name))) ||
           (entry.link && contains(entry.link->names, to_lower(name)));
}

bool needs(const Link& link, const LinkedBuild& build) {
    return std::any_of(link.dependencies.begin(), link.dependencies.end(),
                       [&build](const LinkedBuild& one) { return one.repo == build.repo; });
}

Strings problems_of_copy(const InventoryEntry& entry) {
    const fs::path folder = entry.link->location / copy_folder(0, entry.build);
    const auto text = read_file_if_exists(folder / metadata_file, max_metadata_bytes);
    if ((text ? sha256_hex(*text) : "") != entry.link->details.optional_string("metadata_sha256")) {
        return {fmt::format("`{}` was changed in the environment's copy", metadata_file)};
    }
    if (const auto digest = text ? Metadata::parse(*text, metadata_file).digest : std::nullopt) {
        return digest_violations(*digest, folder);
    }
    if (entry.receipt) {
        return digest_violations(compute_digest(entry.build.folder), folder);
    }
    return {"the copy cannot be checked: the build has no digest, and the cache no longer has it"};
}

void remove_if_unused(const Store& store, const BuildKey& key, bool despite_direct_use) {
    const auto uses = store.uses(key);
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
                    return is_direct(use) ||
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

InstallationCheck verify_installed(Services& services, const InventoryEntry& entry) {
    if (entry.link && entry.link->mode == LinkMode::copy) {
        return {problems_of_copy(entry),
                entry.link->details.optional_string("signer").value_or("")};
    }
    if (!entry.receipt) {
        return {{"the cache no longer has it"}, ""};
    }
    Strings problems;
    for (const Damage& damage : entry.store->verify(*entry.receipt)) {
        problems.push_back(damage.to_string());
    }
    if (!problems.empty()) {
        return {problems, ""};
    }
    // The receipt could have been changed with the files, so the digest and the signature count
    // too.
    const Receipt& receipt = *entry.receipt;
    StagedBuild files{.folder = entry.build.folder, .files = receipt.build.files};
    for (std::size_t index = 0; index < receipt.stored.size(); ++index) {
        files.sha256[receipt.build.files[index].path] = receipt.stored[index].sha256;
    }
    try {
        const Build verified = verify_staged(
            services, {receipt.repo, entry.build.version, entry.build.revision, receipt.commit},
            {.variant = receipt.build.variant, .files_hash = receipt.build.files_hash}, files);
        return {{}, verified.signer};
    } catch (const Error& error) {
        problems = error.notes();
        problems.insert(problems.begin(), error.message());
    }
    return {problems, ""};
}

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
