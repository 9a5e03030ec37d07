#include "project/status.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>

#include "base/parallel.hpp"
#include "install/releases/releases.hpp"
#include "install/releases/yanks.hpp"
#include "project/lock_builder.hpp"
#include "project/locking.hpp"
#include "project/version_choice.hpp"

namespace khub {
namespace {

using State = KernelFit::State;

/// A dependency that does not fit a machine as it is locked.
struct Question {
    const LockedRequest* locked = nullptr;
    std::optional<std::string> hub_name;
    /// The machine in question, then the targets that an update must go on fitting.
    std::vector<NamedMachine> machines;
    PinPtr culprit;
    KernelFit* answer = nullptr;
};

Release without_builds(Release release) {
    release.builds.clear();
    return release;
}

/// Finds what `update` would do, and failing that, whether another major would serve.
void ask_hub(Services& services, const Lock& lock, const Question& question) {
    const Request& request = question.locked->request;
    const Release& locked = lock.kernel_for(request.name)->release;
    const RepoId& culprit = question.culprit->release().repo;
    PinSource source(services, &lock, nullptr);
    source.let_go(locked.repo.to_string());
    source.let_go(culprit.to_string());
    KernelFit& answer = *question.answer;
    const auto choose = [&](const Requirement& requirement) {
        return choose_version(services, source, requirement, question.hub_name, question.machines);
    };

    const bool can_move = !request.tag_range && !is_commit_id(request.revision.value_or(""));
    VersionChoice choice = can_move ? choose(requirement_of(services, request)) : VersionChoice();
    if (choice.pin) {
        answer.fix = fmt::format("khub update {}{}", request.name,
                                 culprit == locked.repo ? "" : " " + culprit.to_string());
    } else if (choice = choose({locked.repo, {}, {}}); choice.pin) {
        answer.fix = "khub add " + choice.pin->release().to_string();
    } else if (question.machines.size() > 1 &&
               choose_version(services, source, {locked.repo, {}, {}}, question.hub_name,
                              {question.machines.front()})
                   .pin) {
        answer.reasons.emplace_back("a release fits it, but none that also fits the other targets");
    }
    answer.state = choice.pin ? State::update : State::blocked;
    if (choice.pin) {
        answer.successor = without_builds(choice.pin->release());
    }
}

class StatusReader {
public:
    StatusReader(Services& services, const Project& project, const Lock& lock)
        : services_(services),
          project_(project),
          lock_(lock),
          fleet_(services, lock.targets),
          source_(services, &lock, nullptr) {}

    ProjectStatus read() {
        const bool is_question = !services_.settings().options().targets.empty();
        const std::vector<NamedMachine> machines =
            is_question || lock_.targets.empty()
                ? name_destinations(services_, find_destinations(services_))
                : fleet_.machines();
        for (const LockedKernel& kernel : lock_.kernels) {
            status_.kernels.push_back(
                {without_builds(kernel.release), false, std::vector<KernelFit>(machines.size())});
        }
        for (std::size_t column = 0; column < machines.size(); ++column) {
            status_.targets.push_back(machines[column].name);
            for (const LockedRequest& locked : lock_.requests) {
                row_of(*lock_.kernel_for(locked.request.name)).direct = true;
                if (fleet_.applies(locked.request, machines[column])) {
                    judge_dependency(locked, machines[column], column);
                }
            }
        }
        if (is_question) {
            ask_all();
        }
        return std::move(status_);
    }

private:
    KernelStatus& row_of(const LockedKernel& kernel) {
        return status_.kernels.at(static_cast<std::size_t>(&kernel - lock_.kernels.data()));
    }

    /// Fills the kernel's cell, and those of the kernels that its build depends on.
    ReleaseFit judge(const LockedKernel& kernel, const Machine& machine, std::size_t column) {
        const auto pin =
            std::make_shared<Pin>(Pin{Pin::Origin::lock, {kernel.release, {}, {}}, {}, {}});
        ReleaseFit fit = fit_release(services_, source_, pin, machine);
        KernelFit& cell = row_of(kernel).fits[column];
        if (cell.state != State::unused) {
            return fit;
        }
        cell = {fit.verdict == Verdict::no ? State::unknown : State::fits,
                fit.verdict,
                fit.variant,
                fit.reasons,
                "",
                std::nullopt};
        if (!fit.nearest.empty()) {
            cell.reasons.push_back(fit.nearest);
        }
        if (const Build* build = kernel.release.find_build(fit.variant)) {
            const Advisories known = cached_advisories(
                services_.store(project_.hub_of(lock_, kernel)), kernel.release.repo);
            if (const Yank* yank = known.find(kernel.release.commit, *build)) {
                cell.is_yanked = true;
                cell.reasons.push_back(yank->describe(kernel.release.repo));
            }
            for (const Requirement& dependency : build->needs.kernel_depends) {
                judge(*lock_.kernel_for(dependency), machine, column);
            }
        }
        return fit;
    }

    void judge_dependency(const LockedRequest& locked, const NamedMachine& machine,
                          std::size_t column) {
        const LockedKernel& kernel = *lock_.kernel_for(locked.request.name);
        const ReleaseFit fit = judge(kernel, machine.machine, column);
        KernelFit* cell = &row_of(kernel).fits[column];
        if (fit.verdict != Verdict::no ||
            std::any_of(questions_.begin(), questions_.end(),
                        [cell](const Question& question) { return question.answer == cell; })) {
            return;
        }
        Question question{&locked, project_.hub_of(lock_, kernel), {machine}, fit.culprit, cell};
        // `h100,torch=2.14` asks about changing `h100`, whose old form then need not fit.
        const std::string base = to_lower(split(machine.name, ',').front());
        for (NamedMachine& other : fleet_.machines_for(locked.request)) {
            if (to_lower(other.name) != base) {
                question.machines.push_back(std::move(other));
            }
        }
        questions_.push_back(std::move(question));
    }

    void ask_all() {
        std::mutex mutex;
        parallel_for(questions_.size(), locking_threads, [&](std::size_t index) {
            try {
                ask_hub(services_, lock_, questions_[index]);
            } catch (const Error& error) {
                const std::scoped_lock lock(mutex);
                status_.hub_failure = error;
            }
        });
    }

    Services& services_;
    const Project& project_;
    const Lock& lock_;
    Fleet fleet_;
    PinSource source_;
    ProjectStatus status_;
    std::vector<Question> questions_;
};

}  // namespace

std::string_view to_string(KernelFit::State state) {
    constexpr std::array names = {"unused", "fits", "update", "blocked", "unknown"};
    return names.at(static_cast<std::size_t>(state));
}

ProjectStatus project_status(Services& services, const Project& project) {
    Lock lock;
    try {
        lock = current_lock(services, project, LockMode::frozen);
    } catch (const Error& error) {
        if (error.code() != Errc::lock_outdated) {
            throw;
        }
        return {{error.message()}, project.file().target_names(), {}, std::nullopt};
    }
    const Strings outdated = lock.differences_from(project.file());
    // The targets as they are now, with those that only the lock's dependencies still name.
    std::erase_if(lock.targets, [&](const ProjectTarget& target) {
        return project.file().find_target(target.name) != nullptr ||
               std::none_of(lock.requests.begin(), lock.requests.end(), [&](const auto& locked) {
                   return contains(locked.request.targets, to_lower(target.name));
               });
    });
    lock.targets.insert(lock.targets.begin(), project.file().targets.begin(),
                        project.file().targets.end());
    ProjectStatus status = StatusReader(services, project, lock).read();
    status.outdated = outdated;
    return status;
}

}  // namespace khub
