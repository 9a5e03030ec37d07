#include "project/sync.hpp"

#include <algorithm>

#include "project/lock_plan.hpp"
#include "project/run_plan.hpp"
#include "select/refusal.hpp"
#include "source/kept_facts.hpp"

namespace khub {
namespace {

/// One run of `sync` over a lock.
class Sync {
public:
    Sync(Services& services, const Project& project, const Lock& lock, const SyncOptions& options)
        : services_(services),
          project_(project),
          lock_(lock),
          options_(options),
          destinations_(find_destinations(services, Effort::fetch)),
          planning_(services, project, lock, destinations_, options.install) {}

    SyncResult run() {
        const auto last_linked =
            std::find_if(destinations_.rbegin(), destinations_.rend(),
                         [this](const Destination& one) { return may_link(one); });
        const bool links = last_linked != destinations_.rend();
        options_.install.require_usable(
            links ? "" : options_.install.no_link_reason(destinations_.front()));
        const auto everything =
            options_.all_variants ? planning_.fetch_everything() : std::vector<FetchedBuild>();
        Plan plan = planning_.plan_for_machines();
        if (options_.install.with_deps &&
            std::ranges::none_of(plan.answers,
                                 [](const Answer& one) { return one.refused.has_value(); }) &&
            add_python_depends(services_, planning_.planner, plan, planning_.views.all(),
                               [this](std::size_t at) { return is_aliased(at); })) {
            plan = planning_.plan_for_machines();
        }
        const bool installs = fits(plan);
        if (installs) {
            for (std::size_t machine = 0; machine < destinations_.size(); ++machine) {
                install_for(plan, machine);
            }
            if (links) {
                unlink_unwanted(*last_linked->python);
            }
        }
        if (options_.mode == LockMode::locked && wanted_.empty() && !options_.install.no_link) {
            refuse_stale_links();
        }
        note_what_is_for_others();
        if (installs && links) {
            bind(*last_linked->python);
        }
        for (const FetchedBuild& build : everything) {
            add_unjudged(build);
        }
        return std::move(result_);
    }

private:
    [[nodiscard]] bool may_link(const Destination& destination) const {
        return options_.install.linked_python(destination) != nullptr;
    }

    [[nodiscard]] bool is_aliased(std::size_t answer) const {
        const auto [locked, machine] = planning_.wants[answer];
        const ProjectDependency* listed = project_.file().find_dependency(locked->request.name);
        return listed != nullptr && listed->alias;
    }

    /// Throws for a refusal, except that with `--all-variants` no build need fit this machine: the
    /// cache is being filled for other machines.
    [[nodiscard]] bool fits(const Plan& plan) const {
        for (const Answer& answer : plan.answers) {
            if (!answer.refused) {
                continue;
            }
            const Error error = refusal_error(plan, plan.outcome(answer));
            if (error.code() != Errc::no_matching_build || !options_.all_variants ||
                !services_.settings().options().targets.empty()) {
                throw with_why_hint(error, plan, answer);
            }
            options_.install.require_usable("no locked build fits it");
            services_.reporter().note("Linked nothing: " + error.message());
            return false;
        }
        return true;
    }

    void install_for(const Plan& plan, std::size_t machine) {
        const Destination& destination = destinations_[machine];
        Installation installation{
            destination, options_.install, {}, project_.folder().native(), use_by(project_)};
        std::vector<std::size_t> linked_later;
        for (std::size_t at = 0; at < plan.answers.size(); ++at) {
            const auto [locked, its_machine] = planning_.wants[at];
            const std::size_t choice = plan.answers[at].taken.front();
            if (its_machine == machine) {
                installation.kernels.push_back({.choice = choice,
                                                .names = {to_lower(locked->request.name)},
                                                .alias = is_aliased(at)});
            } else if (its_machine > machine && may_link(destinations_[its_machine])) {
                linked_later.push_back(choice);
            }
        }
        // An environment has one link for each kernel, and the last target that needs the kernel
        // gets it.
        for (const std::size_t choice : plan.with_dependencies(linked_later)) {
            if (const Choice& later = plan.choices[choice];
                later.needed_by.empty() || !is_direct(plan, installation, later.release().repo)) {
                installation.linked_elsewhere.insert(later.release().repo);
            }
        }
        for (InstalledKernel& kernel :
             apply_plan(services_, planning_.planner, plan, installation)) {
            if (kernel.displaced_a_link) {
                result_.unlinked.push_back(kernel.link.module);
            }
            if (may_link(destination)) {
                wanted_.insert(key_of(kernel.link.build));
                if (!installation.linked_elsewhere.contains(kernel.link.build.repo)) {
                    require_in_place(*destination.python, kernel);
                }
            }
            add(std::move(kernel));
        }
    }

    static bool is_direct(const Plan& plan, const Installation& installation, const RepoId& repo) {
        return std::ranges::any_of(installation.kernels, [&](const DirectKernel& kernel) {
            return plan.choices[kernel.choice].release().repo == repo;
        });
    }

    /// With `--locked`, a locked kernel's import name must not load a kernel from outside the lock.
    void require_in_place(const PythonEnvironment& python, const InstalledKernel& kernel) const {
        if (options_.mode != LockMode::locked || kernel.linked || !kernel.link.direct) {
            return;
        }
        const RepoId& repo = kernel.link.build.repo;
        const auto other = read_link(python, python_name(repo.name()));
        if (other && LockIndex(lock_).kernels_of(other->build.repo).empty()) {
            throw Error(Errc::lock_outdated,
                        fmt::format("`import {}` gives `{}`, and not the locked `{}`",
                                    other->module, other->build.repo.to_string(), repo.to_string()))
                .with_hint(fmt::format("run `khub uninstall {}`, or give `--no-link`",
                                       other->build.repo.to_string()));
        }
    }

    /// A sync that links nothing cannot replace links left by an earlier lock, so it fails on them.
    void refuse_stale_links() const {
        const PythonEnvironment* python = services_.python();
        Witnesses locks;
        for (const Link& link : python != nullptr ? list_links(*python) : std::vector<Link>()) {
            if (is_owned_by(link, project_.folder()) &&
                locks.hear(use_by(project_).witness, link.build.commit) ==
                    Witnesses::Testimony::does_not) {
                throw Error(
                    Errc::lock_outdated,
                    fmt::format("`import {}` gives a commit that is not locked", link.module))
                    .with_hint("run `khub sync` for this environment, or give `--no-link`");
            }
        }
    }

    void unlink_unwanted(const PythonEnvironment& python) {
        Strings current;
        for (const InstalledKernel& kernel : result_.kernels) {
            if (kernel.linked) {
                current.push_back(kernel.link.module);
            }
        }
        const Strings removed = release_links(
            python, project_.folder(),
            [this](const Link& link) { return !wanted_.contains(key_of(link.build)); }, current);
        result_.unlinked.insert(result_.unlinked.end(), removed.begin(), removed.end());
    }

    void bind(const PythonEnvironment& python) const {
        std::vector<InstalledKernel> kernels = result_.kernels;
        std::erase_if(kernels, [this](const InstalledKernel& kernel) {
            return !wanted_.contains(key_of(kernel.link.build));
        });
        // If targets take different builds of a kernel, put the linked build first so that it is
        // loaded.
        std::ranges::stable_partition(kernels, &InstalledKernel::linked);
        for (InstalledKernel& kernel : kernels) {
            kernel.link.owners = {project_.folder()};
        }
        bind_lock(python, project_.folder(),
                  RunPlan::of(services_, kernels, result_.pinned_for_others));
    }

    void note_what_is_for_others() {
        std::set<const LockedRequest*> applied;
        for (const LockPlanner::Want& want : planning_.wants) {
            applied.insert(want.locked);
        }
        const LockIndex index(lock_);
        std::set<std::string> ids;
        for (const LockedRequest& locked : lock_.requests) {
            if (!applied.contains(&locked)) {
                result_.skipped.push_back(index.kernel_for(locked.request.name)->release.repo);
                ids.insert(to_lower(locked.request.name));
            }
        }
        for (const LockedKernel& kernel : lock_.kernels) {
            ids.insert(to_lower(kernel.release.repo.to_string()));
        }
        for (const auto& [key, place] : places_) {
            ids.erase(to_lower(key.repo.to_string()));
        }
        result_.pinned_for_others.assign(ids.begin(), ids.end());
    }

    void add(InstalledKernel kernel) {
        const auto [place, is_new] =
            places_.try_emplace(key_of(kernel.link.build), result_.kernels.size());
        if (is_new) {
            result_.kernels.push_back(std::move(kernel));
        } else if (InstalledKernel& other = result_.kernels[place->second];
                   kernel.linked && !other.linked) {
            kernel.changed |= other.changed;
            other = std::move(kernel);
        }
    }

    void add_unjudged(const FetchedBuild& fetched) {
        const Finding& found = *fetched.finding;
        const Release& release = found.release;
        if (has_ref(release)) {
            fetched.store.set_ref(release.repo, release.revision, release.commit);
        }
        warn_of_known_yank(fetched.store, release, found.build);
        InstalledKernel kernel{{.build = {release.repo, release.version, release.revision,
                                          release.commit, found.build.variant, found.folder}}};
        kernel.link.judgement.add(Verdict::unproven, "machine", "it was fetched for no machine");
        kernel.changed = services_.was_fetched(key_of(kernel.link.build));
        add(std::move(kernel));
    }

    Services& services_;
    const Project& project_;
    const Lock& lock_;
    const SyncOptions& options_;
    std::vector<Destination> destinations_;
    LockPlanner planning_;
    SyncResult result_;
    /// Each build's index in `result_.kernels`.
    std::map<BuildKey, std::size_t> places_;
    /// The builds that belong in the environment.
    std::set<BuildKey> wanted_;
};

}  // namespace

SyncResult sync_project(Services& services, const Project& project, const SyncOptions& options) {
    return sync_lock(services, project, current_lock(services, project, options.mode), options);
}

SyncResult sync_lock(Services& services, const Project& project, const Lock& lock,
                     const SyncOptions& options) {
    return Sync(services, project, lock, options).run();
}

Strings unlink_unlocked(Services& services, const Project& project, const Lock& lock) {
    const PythonEnvironment* python = services.python();
    const LockIndex index(lock);
    const auto is_unlocked = [&index](const Link& link) {
        return std::ranges::none_of(index.kernels_of(link.build.repo), [&](const auto* kernel) {
            return kernel->release.version == link.build.version;
        });
    };
    if (python == nullptr) {
        return {};
    }
    unbind_kernels(*python, project.folder(), [&index](const RepoId& repo) {
        return index.kernels_of(repo).empty() && index.find_request(repo.to_string()) == nullptr;
    });
    return release_links(*python, project.folder(), is_unlocked);
}

}  // namespace khub
