#include "install/inventory.hpp"

#include <algorithm>
#include <tuple>

#include "environment/site_package.hpp"
#include "install/spec_planner.hpp"
#include "source/local_sources.hpp"
#include "source/verification.hpp"
#include "trust/digest.hpp"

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

/// Removes the builds that nothing uses. For a build whose folder is in `named`, an unlinked
/// install does not count as a use.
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
    std::ranges::stable_sort(inventory, [](const InventoryEntry& a, const InventoryEntry& b) {
        return std::tie(a.build.repo, a.build.version) < std::tie(b.build.repo, b.build.version);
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

namespace {

/// Verifies builds one after the other, and gathers what is wrong with them.
class InstallationVerifier {
public:
    explicit InstallationVerifier(Services& services) : services_(services) {}

    InstallationCheck of_link(const Link& link) {
        const std::vector<const LinkedBuild*> builds = builds_of(link);
        std::map<fs::path, Strings> names{{link.build.folder, link.names}};
        for (const LinkedBuild* build : builds) {
            for (const LinkedBuild::Dependency& dependency : build->depends) {
                names[dependency.folder].push_back(dependency.asked_as);
            }
        }
        for (std::size_t index = 0; index < builds.size(); ++index) {
            const LinkedBuild& build = *builds[index];
            const Store store = store_of(build, services_.reporter());
            run(build, [&] {
                const auto ids = other_ids(build.repo, names[build.folder]);
                return link.mode == LinkMode::copy ? verify_copy(link, index, store, ids)
                                                   : verify_stored(build, store, ids);
            });
        }
        if (link.loader != loader_identity()) {
            services_.reporter().warning(fmt::format(
                "another khub made the link `{}`, so its loader cannot be verified", link.module));
        } else if (const std::string damage = link_damage(link, true);
                   !damage.empty() && result_.problems.empty()) {
            result_.problems.push_back(damage);
        }
        return std::move(result_);
    }

    /// Verifies an unlinked build and the cached dependencies that `kernels` would load for it.
    InstallationCheck of_stored(const LinkedBuild& first, const Store& store) {
        CacheSource cache(store, nullptr, std::nullopt, false);
        std::vector<LinkedBuild> builds{first};
        std::set<BuildKey> seen{key_of(first)};
        for (std::size_t next = 0; next < builds.size(); ++next) {
            const LinkedBuild build = builds[next];
            run(build, [&] { return verify_stored(build, store, {}); });
            const auto receipt = store.find(key_of(build));
            for (const Requirement& dependency :
                 receipt ? receipt->build.needs.kernel_depends : std::vector<Requirement>()) {
                for (const ReleasePtr& known :
                     cache.list(dependency, Detail::everything).releases) {
                    const Release& release = known->release;
                    for (const Build& one : release.builds) {
                        if (seen.insert({release.repo, release.commit, one.variant}).second) {
                            builds.push_back({release.repo, release.version, release.revision,
                                              release.commit, one.variant});
                        }
                    }
                }
            }
        }
        return std::move(result_);
    }

private:
    static std::vector<RepoId> other_ids(const RepoId& repo, const Strings& names) {
        std::vector<RepoId> ids;
        for (const std::string& name : names) {
            if (contains(name, "/") && !RepoId::parse(name).same_as(repo)) {
                ids.push_back(RepoId::parse(name));
            }
        }
        return ids;
    }

    /// `verify` returns the signer, and reports problems by adding to `problems_` or by throwing.
    void run(const LinkedBuild& build, const std::function<std::string()>& verify) {
        const bool is_first = !std::exchange(has_run_, true);
        try {
            const std::string signer = verify();
            result_.signer = is_first ? signer : result_.signer;
        } catch (const Error& error) {
            problems_ = error.notes();
            problems_.insert(problems_.begin(), error.message());
        }
        for (const std::string& problem : std::exchange(problems_, {})) {
            result_.problems.push_back(
                is_first
                    ? problem
                    : fmt::format("its dependency `{}`: {}", build.release().to_string(), problem));
        }
    }

    std::string verify_stored(const LinkedBuild& build, const Store& store,
                              const std::vector<RepoId>& ids) {
        const auto receipt = store.find(key_of(build));
        if (!receipt) {
            problems_ = {"the cache no longer has it"};
            return "";
        }
        for (const Damage& damage : store.verify(*receipt)) {
            problems_.push_back(damage.to_string());
        }
        if (!problems_.empty()) {
            return "";
        }
        // The receipt could have been changed along with the files, so check the digest and the
        // signature too.
        StagedBuild files{.folder = store.build_folder(receipt->key()),
                          .files = receipt->build.files};
        for (std::size_t index = 0; index < receipt->stored.size(); ++index) {
            files.sha256[receipt->build.files[index].path] = receipt->stored[index].sha256;
        }
        const Release release = build.release();
        const Build expected{.variant = build.variant, .files_hash = receipt->build.files_hash};
        return Verifier{services_.trust(), services_.reporter(), release, expected, ids}
            .check_staged(files)
            .signer;
    }

    std::string verify_copy(const Link& link, std::size_t index, const Store& store,
                            const std::vector<RepoId>& ids) {
        const LinkedBuild& build = *builds_of(link)[index];
        const fs::path folder = link.location / copy_folder(link, index);
        const auto text = read_file_if_exists(folder / metadata_file, max_metadata_bytes);
        const auto receipt = store.find(key_of(build));
        const auto linked = index == 0 ? release_of(link) : std::nullopt;
        const std::string metadata_sha256 = text ? sha256_hex(*text) : "";
        const Build recorded =
            linked    ? linked->builds.front()
            : receipt ? receipt->build
                      : Build{.variant = build.variant, .metadata_sha256 = metadata_sha256};
        if (metadata_sha256 != recorded.metadata_sha256) {
            problems_ = {fmt::format("`{}` was changed in the environment's copy", metadata_file)};
        } else if (const auto digest =
                       text ? Metadata::parse(*text, metadata_file).digest : std::nullopt) {
            problems_ = digest_violations(*digest, folder);
        } else if (receipt) {
            problems_ = digest_violations(compute_digest(build.folder), folder);
        } else {
            problems_ = {
                "the copy cannot be checked: the build has no digest, and the cache no longer has "
                "it"};
        }
        const Release release = build.release();
        return problems_.empty()
                   ? Verifier{services_.trust(), services_.reporter(), release, recorded, ids}
                         .check_kept(recorded, folder)
                         .signer
                   : "";
    }

    Services& services_;
    InstallationCheck result_;
    /// The problems of the build that is being verified.
    Strings problems_;
    bool has_run_ = false;
};

}  // namespace

InstallationCheck verify_installed(Services& services, const InventoryEntry& entry) {
    InstallationVerifier verifier(services);
    return entry.link ? verifier.of_link(*entry.link)
                      : verifier.of_stored(entry.build, entry.store.value());
}

}  // namespace khub
