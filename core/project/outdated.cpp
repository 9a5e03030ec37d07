#include "project/outdated.hpp"

#include <algorithm>

#include "project/lock_files.hpp"
#include "select/judge_release.hpp"
#include "select/refusal.hpp"

namespace khub {
namespace {

/// Whether the hub's `release` is newer than `known`. Branches only move forward, so a different
/// commit counts as newer.
bool is_newer(const Release& release, const Release& known) {
    if (release.version && known.version && release.version != known.version) {
        return release.version > known.version;
    }
    return release.commit != known.commit;
}

/// The release with the builds and signers that a lock would give it.
Release as_locked(const Choice& choice) {
    Release release = choice.release().without_builds();
    for (const PlannedBuild& build : choice.builds) {
        if (build.finding && !is_left_out_of_locks(build)) {
            release.builds.push_back(build.finding->build);
        }
    }
    return release;
}

class UpdateFinder {
public:
    UpdateFinder(Services& services, const Project& project, const Lock& lock)
        : services_(services), project_(project), lock_(lock), index_(lock) {
        for (const LockedKernel& kernel : lock.kernels) {
            const Release current = kernel.release.without_builds();
            rows_.push_back({.current = current, .latest = current});
        }
        for (const LockedRequest& locked : lock.requests) {
            row_of(*index_.kernel_for(locked.request.name)).direct = true;
        }
    }

    std::vector<KernelUpdates> find() {
        find_wanted();
        find_latest();
        for (KernelUpdates& row : rows_) {
            std::erase_if(row.held_back, [&](const HeldBack& held) {
                return !is_newer(held.release, row.latest);
            });
        }
        std::ranges::sort(rows_, {}, [](const auto& row) { return row.current.to_string(); });
        return std::move(rows_);
    }

private:
    KernelUpdates& row_of(const LockedKernel& kernel) {
        return rows_[static_cast<std::size_t>(&kernel - lock_.kernels.data())];
    }

    /// A lock that is out of date may have the kernel under another name, or not at all.
    [[nodiscard]] const LockedKernel* locked_for(const ProjectDependency& dependency) const {
        const LockedKernel* by_name = index_.kernel_for(dependency.name);
        return by_name != nullptr
                   ? by_name
                   : index_.kernel_for(requirement_of(services_, dependency).repo.to_string());
    }

    /// Plans as `khub update` does, except that one kernel's refusal does not stop the others.
    void find_wanted() {
        const auto& dependencies = project_.file().dependencies;
        const auto theirs = project_.read_kernels_lock();
        const Plan plan = plan_lock(services_, project_, dependencies, &lock_, theirs,
                                    {.update_all = true, .all_or_nothing = false})
                              .plan;
        for (std::size_t at = 0; at < dependencies.size(); ++at) {
            const LockedKernel* kernel = locked_for(dependencies[at]);
            if (kernel == nullptr) {
                continue;
            }
            const Answer& answer = plan.answers[at];
            note_rejections(plan, answer, row_of(*kernel));
            if (answer.refused) {
                row_of(*kernel).problem = lasting_refusal(plan, answer).message();
            } else {
                want(*kernel, plan.outcome(answer));
            }
        }
        for (const std::size_t index : plan.all_taken()) {
            const Choice& choice = plan.choices[index];
            for (const LockedKernel* kernel : predecessors_of(choice)) {
                if (const KernelUpdates& row = row_of(*kernel); !row.direct && !row.wanted) {
                    want(*kernel, choice);
                }
            }
        }
    }

    /// The locked kernels that this choice would replace as an indirect dependency.
    [[nodiscard]] std::vector<const LockedKernel*> predecessors_of(const Choice& choice) const {
        if (!choice.known || choice.machine != any_machine || !choice.chosen) {
            return {};
        }
        if (const LockedKernel* same = index_.kernel_for(choice.asked)) {
            return {same};
        }
        if (const auto of_repo = index_.kernels_of(choice.release().repo); of_repo.size() == 1) {
            return {of_repo.front()};
        }
        return {};
    }

    void want(const LockedKernel& kernel, const Choice& choice) {
        KernelUpdates& row = row_of(kernel);
        row.wanted = choice.release().without_builds();
        if (is_newer(*row.wanted, row.current)) {
            row.latest = *row.wanted;
        }
        try {
            check_signers({.kernels = {kernel}}, {.kernels = {{as_locked(choice), {}}}}, false,
                          services_.reporter());
        } catch (const Error& error) {
            error.rethrow_unless(Errc::untrusted);
            row.problem = error.message();
        }
    }

    /// A dependency on any version of the kernel, limited to the machines that get the kernel now.
    [[nodiscard]] std::optional<ProjectDependency> any_version_of(
        const LockedKernel& kernel) const {
        std::optional<ProjectDependency> found;
        for (const ProjectDependency& dependency : project_.file().dependencies) {
            const LockedKernel* root = locked_for(dependency);
            if (root == &kernel) {
                found = dependency;
                break;
            }
            if (root == nullptr || std::ranges::count(index_.closure_of(*root), &kernel) == 0) {
                continue;
            }
            if (!found) {
                found = dependency;
            } else if (found->targets != dependency.targets || found->when != dependency.when) {
                const bool is_for_all = found->targets.empty() || dependency.targets.empty();
                found->targets.insert(found->targets.end(), dependency.targets.begin(),
                                      dependency.targets.end());
                found->targets.resize(is_for_all ? 0 : found->targets.size());
                found->when = Value();
            }
        }
        if (found) {
            found->name = kernel.release.repo.to_string();
            found->versions = {};
            found->revision.reset();
            found->tag_range.reset();
        }
        return found;
    }

    void find_latest() {
        std::vector<ProjectDependency> dependencies;
        std::vector<KernelUpdates*> rows;
        for (const LockedKernel& kernel : lock_.kernels) {
            if (auto dependency = any_version_of(kernel)) {
                dependencies.push_back(std::move(*dependency));
                rows.push_back(&row_of(kernel));
            }
        }
        const Plan plan = plan_lock(services_, project_, dependencies, nullptr, std::nullopt,
                                    {.all_or_nothing = false})
                              .plan;
        for (std::size_t at = 0; at < rows.size(); ++at) {
            const Answer& answer = plan.answers[at];
            note_rejections(plan, answer, *rows[at]);
            if (answer.refused) {
                const Error error = lasting_refusal(plan, answer);
                if (!plan.outcome(answer).known && rows[at]->problem.empty()) {
                    services_.reporter().warning(error.message());
                }
            } else if (const Release& release = plan.outcome(answer).release();
                       is_newer(release, rows[at]->latest)) {
                rows[at]->latest = release.without_builds();
            }
        }
    }

    /// Returns the refusal's error. Throws it if khub is offline, since that says nothing about the
    /// kernel.
    static Error lasting_refusal(const Plan& plan, const Answer& answer) {
        Error error = refusal_error(plan, plan.outcome(answer));
        if (error.code() == Errc::offline) {
            throw Error(error);
        }
        return error;
    }

    static void note_rejections(const Plan& plan, const Answer& answer, KernelUpdates& row) {
        for (const std::size_t index : answer.rejected) {
            const Choice& choice = plan.choices[index];
            if (!choice.known || choice.listing->is_pin) {
                continue;
            }
            const HeldBack held{choice.release().without_builds(),
                                choice.machine != any_machine
                                    ? std::optional(plan.machines[choice.machine].name)
                                    : std::nullopt,
                                reasons_for(plan, choice)};
            // A release that no machine could take needs no line for each of them.
            if (std::ranges::none_of(row.held_back, [&](const HeldBack& other) {
                    return other.release == held.release &&
                           (!other.target || other.target == held.target);
                })) {
                row.held_back.push_back(held);
            }
        }
    }

    Services& services_;
    const Project& project_;
    const Lock& lock_;
    LockIndex index_;
    /// One for each of the lock's kernels.
    std::vector<KernelUpdates> rows_;
};

}  // namespace

bool KernelUpdates::is_outdated() const {
    return latest.commit != current.commit || (wanted && wanted->commit != current.commit);
}

std::vector<KernelUpdates> find_updates(Services& services, const Project& project) {
    const Lock lock = current_lock(services, project, LockMode::frozen);
    if (const Strings differences = lock.differences_from(project.file()); !differences.empty()) {
        services.reporter().warning(
            fmt::format("the lock is out of date ({}); run `khub lock`", join(differences, "; ")));
    }
    return UpdateFinder(services, project, lock).find();
}

}  // namespace khub
