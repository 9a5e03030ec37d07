#include "project/locking.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/parallel.hpp"
#include "project/lock_builder.hpp"
#include "project/lock_changes.hpp"
#include "project/version_choice.hpp"

namespace khub {
namespace {

/// One of the project's dependencies on its way to a pin.
struct Root {
    const ProjectDependency* dependency = nullptr;
    Requirement requirement;
    std::vector<NamedMachine> machines;
    PinPtr pin;
    /// A kept pin that must move before this dependency can be settled.
    PinPtr obstructing;
    Strings gaps;
};

Error needs_migration(const ProjectDependency& dependency, std::string_view problem) {
    return Error(Errc::invalid_input, fmt::format("`{}` asks for `{}`, a range over tags, {}",
                                                  dependency.name, *dependency.tag_range, problem))
        .with_note(
            "a kernel's version is now one whole number; a range over tags holds only while "
            "a lock pins it")
        .with_hint(fmt::format("run `khub info {0}` to see its versions, then `khub add {0}@N`",
                               dependency.name));
}

Error no_version_fits(const Root& root, const VersionChoice& choice) {
    if (choice.refusal) {
        return *choice.refusal;
    }
    const std::string wanted = root.requirement.to_string();
    if (root.machines.empty()) {
        return Error(Errc::no_matching_build, fmt::format("`{}` has no build to lock", wanted))
            .with_notes(choice.gaps)
            .with_hint(fmt::format("run `khub info {}` to see what it has; `khub add "
                                   "{}@rev:COMMIT` pins an earlier commit",
                                   root.requirement.repo.to_string(),
                                   root.requirement.repo.to_string()));
    }
    Strings names;
    for (const NamedMachine& machine : root.machines) {
        names.push_back(machine.name);
    }
    const bool several = names.size() > 1;
    // Fewer targets are no help where no release has a build for anything.
    return Error(Errc::no_matching_build, fmt::format("no release of `{}` fits {}{}", wanted,
                                                      several ? "all of " : "", join(names, ", ")))
        .with_notes(choice.gaps)
        .with_hint(several && choice.saw_builds
                       ? fmt::format("limit it to some targets with `khub add {} --target NAME`,"
                                     " or run `khub info {}` to see other versions",
                                     shell_quote(wanted), root.requirement.repo.to_string())
                       : fmt::format("run `khub info {}` to see what it has",
                                     root.requirement.repo.to_string()));
}

void settle(Services& services, PinSource& source, Root& root) {
    const ProjectDependency& dependency = *root.dependency;
    root.obstructing = nullptr;
    root.gaps.clear();
    root.pin = source.kept(root.requirement, dependency.hub, &dependency);
    if (root.pin) {
        if (const auto denial = root.machines.empty()
                                    ? find_total_denial(services, source, root.pin)
                                    : std::nullopt) {
            // Only the pins of khub's own lock move without being asked to.
            if (dependency.tag_range || root.pin->origin == Pin::Origin::kernels_lock) {
                throw Error(denial->error);
            }
            root.obstructing = denial->culprit->is_kept() ? denial->culprit : root.pin;
        }
        for (const auto& [name, machine] : root.machines) {
            const ReleaseFit fit = fit_release(services, source, root.pin, machine);
            if (fit.verdict == Verdict::no && dependency.tag_range) {
                throw needs_migration(dependency, fmt::format("whose pin does not fit {}", name))
                    .with_notes(fit.reasons)
                    .with_code(Errc::no_matching_build);
            }
            if (fit.verdict == Verdict::no) {
                root.obstructing = fit.culprit->is_kept() ? fit.culprit : root.pin;
            }
        }
        return;
    }
    if (dependency.tag_range) {
        throw needs_migration(dependency, "which khub cannot resolve");
    }
    VersionChoice choice =
        choose_version(services, source, root.requirement, dependency.hub, root.machines);
    if (!choice.pin && !choice.obstructing) {
        throw no_version_fits(root, choice);
    }
    root.pin = choice.pin;
    root.obstructing = choice.pin ? nullptr : choice.obstructing;
    root.gaps = std::move(choice.gaps);
}

/// Every round lets go of a pin, so this ends.
void settle_all(Services& services, PinSource& source, std::vector<Root>& roots) {
    for (bool again = true; again;) {
        parallel_for(roots.size(), locking_threads,
                     [&](std::size_t index) { settle(services, source, roots[index]); });
        again = false;
        for (const Root& root : roots) {
            if (root.obstructing) {
                source.let_go(root.obstructing->release().to_string());
                again = true;
            }
        }
    }
}

/// The kernel for want of which no build of `kernel` can be installed anywhere, or nullptr.
const LockedKernel* find_dead_end(const Lock& lock, const LockedKernel& kernel,
                                  std::map<const LockedKernel*, const LockedKernel*>& known) {
    // A cycle finds the nullptr entered here.
    if (const auto [entry, is_new] = known.emplace(&kernel, nullptr); !is_new) {
        return entry->second;
    }
    const LockedKernel* dead_end = &kernel;
    for (const Build& build : kernel.release.builds) {
        dead_end = nullptr;
        for (const Requirement& needed : build.needs.kernel_depends) {
            dead_end = dead_end != nullptr ? dead_end
                                           : find_dead_end(lock, *lock.kernel_for(needed), known);
        }
        if (dead_end == nullptr) {
            break;
        }
    }
    return known[&kernel] = dead_end;
}

/// Where there are no targets, nothing else notices that a kernel's dependency has no build left.
void require_installable(const Lock& lock) {
    std::map<const LockedKernel*, const LockedKernel*> known;
    for (const LockedRequest& locked : lock.requests) {
        const LockedKernel& kernel = *lock.kernel_for(locked.request.name);
        const LockedKernel* dead_end = find_dead_end(lock, kernel, known);
        if (dead_end != nullptr && dead_end != &kernel) {
            throw Error(Errc::no_matching_build,
                        fmt::format("`{}` depends on `{}`, which has no build to lock",
                                    kernel.release.to_string(), dead_end->release.to_string()))
                .with_hint(fmt::format("run `khub info {}` to see what it has",
                                       dead_end->release.repo.to_string()));
        }
    }
}

/// What a hub may offer is more than a lock holds, and such a lock must not replace a good one.
void require_readable(const Lock& lock) {
    try {
        Lock::parse(lock.to_text(), lock_file_name);
    } catch (const Error& error) {
        throw error.with_context("the new lock could not be read again")
            .with_hint("split the project, or take out the dependencies with the most builds");
    }
}

/// The repositories whose pins are there to move, in either lock.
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
    const auto repo_of = [&](const Request& request) {
        const LockedKernel* kernel =
            previous != nullptr ? previous->kernel_for(request.name) : nullptr;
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

}  // namespace

MadeLock make_lock(Services& services, const Project& project, const Lock* previous,
                   const LockOptions& options) {
    const std::optional<KernelsLock> kernels_lock = project.read_kernels_lock();
    PinSource source(services, previous, kernels_lock ? &*kernels_lock : nullptr);
    for (const std::string& repo : repos_to_update(services, project, previous,
                                                   pinned_repos(previous, kernels_lock), options)) {
        source.let_go(repo);
    }

    Fleet fleet(services, project.file().targets);
    fleet.machines();  // A bad target is refused even if no dependency applies to it.
    std::vector<Root> roots;
    for (const ProjectDependency& dependency : project.file().dependencies) {
        Root& root = roots.emplace_back();
        root.dependency = &dependency;
        root.requirement = requirement_of(services, dependency);
        root.machines = fleet.machines_for(dependency);
        if (const auto also = options.also_fit.find(dependency.name);
            also != options.also_fit.end()) {
            root.machines.push_back(also->second);
        }
    }
    settle_all(services, source, roots);

    LockBuilder builder(source, services.reporter());
    MadeLock made{{}, kernels_lock.has_value()};
    for (const Root& root : roots) {
        builder.add_dependency(*root.dependency, root.pin);
        made.is_kernels_lock &= root.pin->origin == Pin::Origin::kernels_lock;
        if (!root.gaps.empty()) {
            services.reporter().note(fmt::format(
                "Taking `{}`, since {}", root.pin->release().to_string(), root.gaps.front()));
        }
    }
    made.lock = builder.finish();
    require_installable(made.lock);
    made.lock.targets = project.file().targets;
    require_readable(made.lock);
    if (previous != nullptr) {
        check_signers(*previous, made.lock, options.accept_signer_change, services.reporter());
    }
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
