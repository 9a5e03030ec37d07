#include "project/locking.hpp"

#include <algorithm>

#include "format/fields.hpp"
#include "install/spec_planner.hpp"
#include "project/lock_files.hpp"
#include "project/pin_planner.hpp"
#include "project/provenance.hpp"
#include "select/judge_release.hpp"
#include "select/refusal.hpp"
#include "target/predicate.hpp"

namespace khub {
namespace {

class LockWriter {
public:
    LockWriter(const Plan& plan, Reporter& reporter) : plan_(plan), reporter_(reporter) {}

    void add_dependency(const Request& request, const Choice& choice) {
        const Release& release = choice.release();
        const auto [first, is_new] =
            first_requests_.emplace(to_lower(release.repo.to_string()), lock_.requests.size());
        if (!is_new &&
            to_lower(lock_.requests[first->second].kernel) != to_lower(release.to_string())) {
            throw Error(Errc::invalid_input,
                        fmt::format("the dependencies `{}` and `{}` are one kernel, `{}`",
                                    lock_.requests[first->second].request.to_string(),
                                    request.to_string(), release.repo.to_string()))
                .with_hint("keep one of the two");
        }
        const std::size_t place = add(choice);
        lock_.requests.push_back({request, lock_.kernels[place].release.to_string()});
    }

    Lock finish() {
        for (std::size_t done = 0; done < choices_.size(); ++done) {
            for (const PlannedBuild& build : choices_[done]->builds) {
                const BuildNeeds& needs =
                    choices_[done]->release().find_build(build.variant)->needs;
                for (std::size_t at = 0; is_lockable(build) && at < build.dependencies.size();
                     ++at) {
                    const Requirement& asked = needs.kernel_depends.at(at);
                    const std::size_t place = add(plan_.choices[build.dependencies[at]]);
                    LockedKernel& kernel = lock_.kernels[place];
                    if (!kernel.release.repo.same_as(asked.repo) ||
                        !is_pin_for(kernel.release, asked)) {
                        add_unique(kernel.redirected_from, to_lower(asked.to_string()));
                    }
                }
            }
        }
        return std::move(lock_);
    }

private:
    /// A lock must contain every dependency of its builds, so a build is left out if a dependency
    /// has no release.
    [[nodiscard]] bool is_lockable(const PlannedBuild& build) const {
        return !is_left_out_of_locks(build) &&
               std::ranges::all_of(build.dependencies, [this](std::size_t index) {
                   return plan_.choices[index].known != nullptr;
               });
    }

    /// Returns the kernel's index in the lock.
    std::size_t add(const Choice& choice) {
        const Release& release = choice.release();
        const std::string label = release.to_string();
        const auto [entry, is_new] = places_.emplace(to_lower(label), choices_.size());
        if (!is_new) {
            if (const Release& other = choices_[entry->second]->release();
                other.commit != release.commit) {
                throw Error(Errc::failure,
                            fmt::format("`{}` is needed from two hubs that differ on it", label))
                    .with_note(
                        fmt::format("one has {}, the other {}", other.commit, release.commit))
                    .with_hint("take the dependencies that lead to it from one hub");
            }
            return entry->second;
        }
        if (choices_.size() == max_locked_kernels) {
            throw too_many_kernels_error(release);
        }
        choices_.push_back(&choice);
        Release& locked =
            lock_.kernels.emplace_back(LockedKernel{release.without_builds()}).release;
        for (const PlannedBuild& build : choice.builds) {
            if (is_lockable(build)) {
                locked.builds
                    .emplace_back(build.finding ? build.finding->build
                                                : *release.find_build(build.variant))
                    .files.clear();
            } else {
                reporter_.warning(fmt::format("`{}` ({}) is left out of the lock: {}", label,
                                              build.variant,
                                              build.judgement.texts(Verdict::no).front()));
            }
        }
        return entry->second;
    }

    const Plan& plan_;
    Reporter& reporter_;
    Lock lock_;
    /// One for each of the lock's kernels.
    std::vector<const Choice*> choices_;
    /// Indexes into the lock's kernels, keyed by lower-case release.
    std::map<std::string, std::size_t> places_;
    /// Indexes into the lock's requests, keyed by lower-case repository.
    std::map<std::string, std::size_t> first_requests_;
};

/// Makes the lock from a plan with an answer for each dependency, whose first choice is for
/// `any_machine`. Warns about the builds that it leaves out.
Lock lock_from_plan(const Plan& plan, const std::vector<ProjectDependency>& dependencies,
                    Reporter& reporter) {
    LockWriter writer(plan, reporter);
    for (std::size_t at = 0; at < dependencies.size(); ++at) {
        writer.add_dependency(dependencies[at], plan.outcome(plan.answers[at]));
    }
    return writer.finish();
}

Error needs_migration(const ProjectDependency& dependency, std::string_view problem) {
    return Error(Errc::invalid_input, fmt::format("`{}` asks for `{}`, a range over tags, {}",
                                                  dependency.name, *dependency.tag_range, problem))
        .with_note(
            "a kernel's version is now one whole number; a range over tags holds only while "
            "a lock pins it")
        .with_hint(fmt::format("run `khub info {0}` to see its versions, then `khub add {0}@N`",
                               dependency.name));
}

/// For each rejected release: the machines that it does not fit, and why.
Strings gaps_of(const Plan& plan, const Answer& answer) {
    Strings gaps;
    const Choice* unlockable = nullptr;
    for (const std::size_t index : answer.rejected) {
        const Choice& choice = plan.choices[index];
        if (choice.source != plan.outcome(answer).source || !choice.known ||
            (unlockable != nullptr && unlockable->known == choice.known)) {
            continue;
        }
        const std::string label = choice.release().to_string();
        if (choice.machine != any_machine) {
            gaps.push_back(fmt::format(
                "`{}` {} {}: {}", label,
                choice.chosen ? "is older, and unproven for" : "has no build for",
                plan.machines[choice.machine].name, join(reasons_for(plan, choice), "; ")));
        } else {
            unlockable = &choice;
            gaps.push_back(join(reasons_for(plan, choice), "; "));
        }
    }
    return gaps;
}

Error no_release_error(const Plan& plan, const Answer& answer, const ProjectDependency& dependency,
                       const std::vector<std::size_t>& machines) {
    const Choice& refused = plan.outcome(answer);
    if (dependency.tag_range && refused.refusal == Refusal::not_offered) {
        return needs_migration(dependency, "which khub cannot resolve");
    }
    // Errors other than a missing build are reported as an install would report them.
    if (const Error error = refusal_error(plan, refused); error.code() != Errc::no_matching_build) {
        return error;
    }
    if (dependency.tag_range && refused.machine != any_machine) {
        return needs_migration(dependency,
                               "whose pin does not fit " + plan.machines[refused.machine].name)
            .with_notes(reasons_for(plan, refused))
            .with_code(Errc::no_matching_build);
    }
    const std::string wanted = refused.asked.to_string();
    const std::string repo = refused.asked.repo.to_string();
    if (machines.empty() && refused.refusal == Refusal::dependency) {
        const Release& dead_end = plan.culprit_of(refused).release();
        return Error(Errc::no_matching_build,
                     fmt::format("`{}` depends on `{}`, which has no build to lock",
                                 refused.release().to_string(), dead_end.to_string()))
            .with_notes(gaps_of(plan, answer))
            .with_hint(
                fmt::format("run `khub info {}` to see what it has", dead_end.repo.to_string()));
    }
    if (machines.empty()) {
        return Error(Errc::no_matching_build, fmt::format("`{}` has no build to lock", wanted))
            .with_notes(gaps_of(plan, answer))
            .with_hint(fmt::format("run `khub info {0}` to see what it has; `khub add "
                                   "{0}@rev:COMMIT` pins an earlier commit",
                                   repo));
    }
    Strings names;
    for (const std::size_t machine : machines) {
        names.push_back(plan.machines[machine].name);
    }
    // Suggest fewer targets only if some release has a build that can be locked.
    const bool any_lockable = std::ranges::any_of(plan.choices, [&](const Choice& choice) {
        return choice.asked == refused.asked && choice.machine == any_machine && choice.chosen;
    });
    return Error(Errc::no_matching_build,
                 fmt::format("no release of `{}` fits {}{}", wanted,
                             names.size() > 1 ? "all of " : "", join(names, ", ")))
        .with_notes(gaps_of(plan, answer))
        .with_hint(names.size() > 1 && any_lockable
                       ? fmt::format("limit it to some targets with `khub add {} --target NAME`,"
                                     " or run `khub info {}` to see other versions",
                                     shell_quote(wanted), repo)
                       : fmt::format("run `khub info {}` to see what it has", repo));
}

/// A hub can offer more than the lock parser's limits allow, and an unreadable lock must not
/// replace a good lock.
void require_readable(const Lock& lock) {
    try {
        Lock::parse(lock.to_text(), lock_file_name);
    } catch (const Error& error) {
        throw error.with_context("the new lock could not be read again")
            .with_hint("split the project, or take out the dependencies with the most builds");
    }
}

/// The repositories that either lock pins, in lower case.
Strings pinned_repos(const Lock* previous, const std::optional<KernelsLock>& kernels_lock) {
    Strings repos;
    if (previous != nullptr) {
        for (const LockedKernel& kernel : previous->kernels) {
            add_unique(repos, to_lower(kernel.release.repo.to_string()));
        }
    }
    if (kernels_lock) {
        for (const KernelsPin& pin : kernels_lock->pins) {
            add_unique(repos, to_lower(pin.repo.to_string()));
        }
    }
    return repos;
}

Strings repos_to_update(Services& services, const Project& project, const Lock* previous,
                        Strings pinned, const LockOptions& options) {
    const Lock none;
    const LockIndex index(previous != nullptr ? *previous : none);
    const auto repo_of = [&](const Request& request) {
        const LockedKernel* kernel = index.kernel_for(request.name);
        return to_lower(
            (kernel != nullptr ? kernel->release.repo : requirement_of(services, request).repo)
                .to_string());
    };
    if (options.update_all) {
        for (const ProjectDependency& dependency : project.file().dependencies) {
            if (dependency.tag_range && std::erase(pinned, repo_of(dependency)) > 0) {
                const Error advice = needs_migration(dependency, "so it stays as it is");
                services.reporter().warning(advice.message() + "; " + advice.hint());
            }
        }
        return pinned;
    }
    Strings repos;
    for (const std::string& name : options.update) {
        const ProjectDependency* dependency = find_dependency(services, project, name);
        Request request;
        request.name = name;
        repos.push_back(dependency != nullptr ? repo_of(*dependency) : repo_of(request));
        if (dependency == nullptr && !contains(pinned, repos.back())) {
            throw Error(Errc::usage, fmt::format("`{}` is not in this project or its lock", name))
                .with_hint(suggest_kernel(name, pinned));
        }
    }
    return repos;
}

/// The lock records only a key's fingerprint, so others need the key itself from the project.
void note_private_signers(Services& services, const Project& project, const Lock* previous,
                          const Lock& lock) {
    TrustOptions options = services.settings().trust_options();
    std::erase_if(options.sources,
                  [&](const TrustSource& source) { return source.folder != project.folder(); });
    const TrustPolicy shared(options);
    const Lock none;
    for (const PinChange& change : pin_changes(previous != nullptr ? *previous : none, lock)) {
        if (change.after && !shared.names_signers(change.repo()) &&
            std::ranges::any_of(change.after->builds, [](const Build& build) {
                return build.signer.starts_with("key:");
            })) {
            services.reporter().note(fmt::format(
                "Only your own config has the key that signed `{}`. So that others can install it, "
                "commit the `.pub` file and name it in the project's `[trust]`",
                change.after->to_string()));
        }
    }
}

}  // namespace

PlannedLock plan_lock(Services& services, const Project& project,
                      const std::vector<ProjectDependency>& dependencies, const Lock* previous,
                      const std::optional<KernelsLock>& kernels_lock, const LockOptions& options) {
    Fleet fleet(services, project.file().targets);
    std::vector<Destination> destinations;
    for (Machine& machine : fleet.machines()) {
        destinations.push_back({.machine = std::move(machine), .effort = Effort::portable});
    }
    const std::size_t targets = destinations.size();
    if (options.here) {
        destinations.push_back(*options.here);
    }
    std::vector<const Request*> requests;
    requests.reserve(dependencies.size());
    for (const ProjectDependency& dependency : dependencies) {
        requests.push_back(&dependency);
    }
    const BackendViews views(services, destinations, requests);
    PinPlanner planning(services, views.all(), previous, kernels_lock ? &*kernels_lock : nullptr,
                        {options.install, use_by(project)});
    for (const std::string& repo : repos_to_update(services, project, previous,
                                                   pinned_repos(previous, kernels_lock), options)) {
        planning.let_go(RepoId::parse(repo));
    }
    std::vector<std::vector<std::size_t>> machines;
    for (const ProjectDependency& dependency : dependencies) {
        // A bad predicate is refused even if there is no target to try it on.
        if (!dependency.when.is_null()) {
            Predicate::parse(dependency.when);
        }
        std::vector<std::size_t>& its_machines = machines.emplace_back();
        for (std::size_t at = 0; at < destinations.size(); ++at) {
            if (at < targets ? fleet.applies(dependency, destinations[at].machine)
                             : contains(options.must_fit_here, dependency.name)) {
                its_machines.push_back(views.view_for(dependency, at));
            }
        }
        planning.want(dependency, its_machines);
    }
    return {planning.plan(options.all_or_nothing), std::move(machines)};
}

MadeLock make_lock(Services& services, const Project& project, const Lock* previous,
                   const LockOptions& options) {
    const std::optional<KernelsLock> kernels_lock = project.read_kernels_lock();
    const std::vector<ProjectDependency>& dependencies = project.file().dependencies;
    const auto [plan, machines] =
        plan_lock(services, project, dependencies, previous, kernels_lock, options);
    for (std::size_t at = 0; at < dependencies.size(); ++at) {
        if (plan.answers[at].refused) {
            throw no_release_error(plan, plan.answers[at], dependencies[at], machines[at]);
        }
    }
    MadeLock made{lock_from_plan(plan, dependencies, services.reporter()),
                  kernels_lock.has_value()};
    for (std::size_t at = 0; at < dependencies.size(); ++at) {
        const Choice& choice = plan.outcome(plan.answers[at]);
        made.is_kernels_lock &= PinPlanner::is_from_kernels_lock(choice);
        if (const Strings gaps = gaps_of(plan, plan.answers[at]); !gaps.empty()) {
            services.reporter().note(
                fmt::format("Taking `{}`, since {}", choice.release().to_string(), gaps.front()));
        }
    }
    made.lock.targets = project.file().targets;
    require_readable(made.lock);
    remember_provenances(plan);
    require_allowed_licenses(services, project, made.lock);
    if (previous != nullptr) {
        check_signers(*previous, made.lock, options.accept_signer_change, services.reporter());
    }
    note_private_signers(services, project, previous, made.lock);
    return made;
}

Requirement requirement_of(Services& services, const Request& request) {
    return requirement_of(services, Spec{request.name, false, request.versions, request.revision});
}

std::string suggest_kernel(const std::string& name, const Strings& ids) {
    for (const std::string& id : ids) {
        if (to_lower(id).ends_with("/" + to_lower(name))) {
            return fmt::format("did you mean `{}`?", id);
        }
    }
    Strings spellings = ids;
    for (const std::string& id : ids) {
        spellings.push_back(split(id, '/').back());
    }
    return did_you_mean(name, spellings);
}

const ProjectDependency* find_dependency(Services& services, const Project& project,
                                         const std::string& name) {
    if (const ProjectDependency* dependency = project.file().find_dependency(name)) {
        return dependency;
    }
    const RepoId repo = requirement_of(services, Spec{name, false, {}, {}}).repo;
    for (const ProjectDependency& dependency : project.file().dependencies) {
        if (requirement_of(services, dependency).repo.same_as(repo)) {
            return &dependency;
        }
    }
    return nullptr;
}

}  // namespace khub
