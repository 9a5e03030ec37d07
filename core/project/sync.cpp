#include "project/sync.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "install/releases/yanks.hpp"
#include "project/locked_builds.hpp"
#include "select/name_rules.hpp"
#include "store/installed.hpp"

namespace khub {
namespace {

bool is_locked(const Lock& lock, const Link& link) {
    return std::any_of(lock.kernels.begin(), lock.kernels.end(), [&](const LockedKernel& kernel) {
        return kernel.release.repo.same_as(link.build.repo) &&
               kernel.release.version == link.build.version;
    });
}

/// One run of `sync` over a lock.
class Sync {
public:
    Sync(Services& services, const Project& project, const Lock& lock, const SyncOptions& options)
        : services_(services),
          project_(project),
          lock_(lock),
          options_(options),
          fleet_(services, lock.targets) {}

    SyncResult run(const std::vector<Destination>& destinations) {
        std::vector<LockedBuild> everything;
        if (options_.all_variants) {
            everything = all_builds(services_, lock_);
            fetched_ = fetch_with_yanks(services_, project_, lock_, everything);
        }
        const std::vector<NamedMachine> machines = name_destinations(services_, destinations);
        const PythonEnvironment* python = nullptr;
        for (std::size_t index = 0; index < machines.size(); ++index) {
            if (install_for(destinations[index], machines[index]) &&
                may_link(destinations[index])) {
                python = destinations[index].python;
            }
        }
        if (python != nullptr) {
            unlink_unwanted(*python);
        } else if (options_.install.must_copy()) {
            const std::string reason = options_.install.no_link_reason(destinations.front());
            throw no_copies_error(reason.empty() ? "no locked build fits it" : reason);
        }
        for (const LockedRequest& locked : lock_.requests) {
            if (!contains(applied_, locked.request.name)) {
                result_.skipped.push_back(lock_.kernel_for(locked.request.name)->release.repo);
            }
        }
        for (const LockedBuild& build : everything) {
            add_unjudged(build);
        }
        return std::move(result_);
    }

private:
    [[nodiscard]] bool may_link(const Destination& destination) const {
        return options_.install.no_link_reason(destination).empty();
    }

    PinnedInstall request_for(const NamedMachine& machine) {
        PinnedInstall request{{}, {}, project_.folder().native(), use_by(project_)};
        request.find_dependency = [this](const Requirement& dependency) -> const Release* {
            const LockedKernel* kernel = lock_.kernel_for(dependency);
            if (kernel == nullptr) {
                throw Error(Errc::integrity,
                            fmt::format("a locked build depends on `{}`, which the lock leaves out",
                                        dependency.to_string()))
                    .with_hint("restore the lock from version control, or run `khub update`");
            }
            return &kernel->release;
        };
        for (const LockedRequest& locked : lock_.requests) {
            if (!fleet_.applies(locked.request, machine)) {
                continue;
            }
            const std::string& name = locked.request.name;
            add_unique(applied_, name);
            const Release* release = &lock_.kernel_for(name)->release;
            auto pinned =
                std::find_if(request.kernels.begin(), request.kernels.end(),
                             [&](const PinnedKernel& one) { return one.release == release; });
            if (pinned == request.kernels.end()) {
                pinned = request.kernels.insert(pinned, {release, {}, {}, false});
            }
            pinned->names.push_back(to_lower(name));
            // Under `--frozen` the project may no longer have it.
            if (const ProjectDependency* dependency = project_.file().find_dependency(name)) {
                pinned->hub_name = dependency->hub ? dependency->hub : pinned->hub_name;
                pinned->alias |= dependency->alias;
            }
        }
        return request;
    }

    /// False if this machine takes nothing, which is no failure where the cache is being filled for
    /// others.
    bool install_for(const Destination& destination, const NamedMachine& machine) {
        const PinnedInstall request = request_for(machine);
        try {
            for (InstalledKernel& kernel : install(request, destination)) {
                if (kernel.displaced_a_link) {
                    result_.unlinked.push_back(kernel.link.module);
                }
                if (may_link(destination)) {
                    wanted_.push_back(kernel.link.build);
                }
                add(std::move(kernel));
            }
            return true;
        } catch (const Error& error) {
            if (error.code() != Errc::no_matching_build || !options_.all_variants ||
                !services_.settings().options().targets.empty()) {
                throw;
            }
            services_.reporter().note("Linked nothing: " + error.message());
            return false;
        }
    }

    std::vector<InstalledKernel> install(const PinnedInstall& request, const Destination& where) {
        return request.kernels.empty()
                   ? std::vector<InstalledKernel>()
                   : install_pinned(services_, request, where, options_.install);
    }

    void unlink_unwanted(const PythonEnvironment& python) {
        Strings current;
        for (const InstalledKernel& kernel : result_.kernels) {
            if (kernel.linked) {
                current.push_back(kernel.link.module);
            }
        }
        const Strings removed = release_links(
            python, project_.folder(), [this](const Link& link) { return !is_wanted(link); },
            current);
        result_.unlinked.insert(result_.unlinked.end(), removed.begin(), removed.end());
    }

    [[nodiscard]] bool is_wanted(const Link& link) const {
        return std::any_of(wanted_.begin(), wanted_.end(), [&](const LinkedBuild& build) {
            return is_same_build(build, link.build);
        });
    }

    void add(InstalledKernel kernel) {
        for (InstalledKernel& other : result_.kernels) {
            if (is_same_build(other.link.build, kernel.link.build)) {
                kernel.changed |= other.changed;
                if (kernel.linked && !other.linked) {
                    other = std::move(kernel);
                }
                return;
            }
        }
        result_.kernels.push_back(std::move(kernel));
    }

    void add_unjudged(const LockedBuild& locked) {
        const Release& release = locked.kernel->release;
        const Store& store = services_.store(project_.hub_of(lock_, *locked.kernel));
        if (!is_commit_id(release.revision)) {
            store.set_ref(release.repo, release.revision, release.commit);
        }
        InstalledKernel kernel;
        LinkedBuild& build = kernel.link.build;
        build.repo = release.repo;
        build.version = release.version;
        build.revision = release.revision;
        build.commit = release.commit;
        build.variant = locked.build->variant;
        build.folder = store.build_folder({release.repo, release.commit, build.variant});
        kernel.link.judgement.add(Verdict::unproven, "machine", "it was fetched for no machine");
        kernel.changed = std::find(fetched_.begin(), fetched_.end(), locked) != fetched_.end();
        if (std::none_of(result_.kernels.begin(), result_.kernels.end(), [&](const auto& other) {
                return is_same_build(other.link.build, build);
            })) {
            warn_of_known_yank(store, release, *locked.build);
        }
        add(std::move(kernel));
    }

    Services& services_;
    const Project& project_;
    const Lock& lock_;
    const SyncOptions& options_;
    Fleet fleet_;
    SyncResult result_;
    /// What `--all-variants` added to the store.
    std::vector<LockedBuild> fetched_;
    /// The dependencies that some machine gets.
    Strings applied_;
    /// The builds that belong in the environment.
    std::vector<LinkedBuild> wanted_;
};

}  // namespace

SyncResult sync_project(Services& services, const Project& project, const SyncOptions& options) {
    const std::vector<Destination> destinations = find_destinations(services);
    if (options.all_variants) {
        const Lock lock = current_lock(services, project, options.mode);
        return Sync(services, project, lock, options).run(destinations);
    }
    // Kernels share their variants' names, so each is judged once.
    std::map<std::string, bool, std::less<>> verdicts;
    const auto may_fit = [&](std::string_view variant) {
        auto known = verdicts.find(variant);
        if (known == verdicts.end()) {
            const bool fits = std::any_of(
                destinations.begin(), destinations.end(),
                [&](const Destination& one) { return name_may_fit(variant, one.machine); });
            known = verdicts.emplace(variant, fits).first;
        }
        return known->second;
    };
    const Lock lock = current_lock(services, project, options.mode, may_fit);
    try {
        return Sync(services, project, lock, options).run(destinations);
    } catch (const Error& error) {
        if (error.code() != Errc::no_matching_build) {
            throw;
        }
    }
    // A refusal names the nearest builds, which were among those that the first reading skipped.
    const Lock whole = current_lock(services, project, LockMode::frozen);
    return Sync(services, project, whole, options).run(destinations);
}

SyncResult sync_lock(Services& services, const Project& project, const Lock& lock,
                     const SyncOptions& options) {
    return Sync(services, project, lock, options).run(find_destinations(services));
}

Strings unlink_unlocked(Services& services, const Project& project, const Lock& lock) {
    const PythonEnvironment* python = services.python();
    return python == nullptr ? Strings()
                             : release_links(*python, project.folder(), [&](const Link& link) {
                                   return !is_locked(lock, link);
                               });
}

}  // namespace khub
