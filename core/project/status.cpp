#include "project/status.hpp"

#include <algorithm>
#include <numeric>

#include "base/parallel.hpp"
#include "project/lock_plan.hpp"
#include "project/pin_planner.hpp"
#include "select/refusal.hpp"
#include "source/kept_facts.hpp"

namespace khub {
namespace {

using FitState = KernelFit::State;

constexpr std::size_t questions_at_once = 32;

/// A dependency whose locked release does not fit a machine.
struct Question {
    ProjectDependency dependency;
    RepoId locked;
    RepoId culprit;
    /// The machine that does not fit, then the targets that an update must still fit.
    std::vector<Destination> destinations;
    KernelFit* answer = nullptr;
};

/// The release that a new lock would take for the question's first `machines` destinations.
std::optional<Release> release_for(Services& services, const Lock& lock, const Question& question,
                                   const ProjectDependency& dependency, std::size_t machines) {
    PinPlanner planning(services, question.destinations, &lock, nullptr);
    planning.let_go(question.locked);
    planning.let_go(question.culprit);
    std::vector<std::size_t> all(machines);
    std::iota(all.begin(), all.end(), 0);
    planning.want(dependency, all);
    const Plan plan = planning.plan();
    const Choice& choice = plan.outcome(plan.answers.front());
    if (!plan.culprit_of(choice).known) {
        throw refusal_error(plan, choice);
    }
    return plan.answers.front().refused ? std::nullopt
                                        : std::optional(choice.release().without_builds());
}

/// Finds the release that `update` would take, or else another major version that would fit.
void ask_hub(Services& services, const Lock& lock, const Question& question) {
    const ProjectDependency& listed = question.dependency;
    const std::size_t machines = question.destinations.size();
    KernelFit& answer = *question.answer;
    if (!listed.tag_range && !is_commit_id(listed.revision.value_or(""))) {
        answer.successor = release_for(services, lock, question, listed, machines);
    }
    const ProjectDependency any_version{{question.locked.to_string()}, listed.hub};
    if (answer.successor) {
        answer.fix = fmt::format(
            "khub update {}{}", listed.name,
            question.culprit == question.locked ? "" : " " + question.culprit.to_string());
    } else if ((answer.successor = release_for(services, lock, question, any_version, machines))) {
        answer.fix = "khub add " + answer.successor->to_string();
    } else if (machines > 1 && release_for(services, lock, question, any_version, 1)) {
        answer.reasons.emplace_back("a release fits it, but none that also fits the other targets");
    }
    answer.state = answer.successor ? FitState::update : FitState::blocked;
}

class StatusReader {
public:
    StatusReader(Services& services, const Project& project, const Lock& lock)
        : services_(services),
          project_(project),
          lock_(lock),
          fleet_(services, lock.targets),
          destinations_(project_destinations(services, lock, Effort::read)),
          planning_(services, project, lock, destinations_) {}

    ProjectStatus read() {
        for (const Destination& destination : destinations_) {
            status_.targets.push_back(destination.machine.name);
        }
        for (const LockedKernel& kernel : lock_.kernels) {
            rows_.emplace(kernel.release.to_string(), status_.kernels.size());
            status_.kernels.push_back({kernel.release.without_builds(), false,
                                       std::vector<KernelFit>(destinations_.size())});
        }
        for (const LockedRequest& locked : lock_.requests) {
            status_.kernels[rows_.at(locked.kernel)].direct = true;
        }
        planning_.planner.request.all_or_nothing = false;
        const Plan plan = planning_.plan_for_machines();
        for (const std::size_t index : plan.all_taken()) {
            fill_cell(plan, plan.choices[index]);
        }
        for (std::size_t at = 0; at < plan.answers.size(); ++at) {
            const Choice& choice = plan.outcome(plan.answers[at]);
            if (KernelFit* cell = plan.answers[at].refused ? fill_cell(plan, choice) : nullptr) {
                add_question(planning_.wants[at].locked->request, plan, choice, cell);
            }
        }
        if (services_.settings().options().targets.empty()) {
            read_links();
        } else {
            ask_all();
        }
        return std::move(status_);
    }

private:
    /// Returns nullptr if the cell was already filled.
    KernelFit* fill_cell(const Plan& plan, const Choice& choice) {
        const Release& release = choice.release();
        KernelFit& cell = status_.kernels[rows_.at(release.to_string())]
                              .fits[planning_.views.destination_of(choice.machine)];
        if (cell.state != FitState::unused) {
            return nullptr;
        }
        cell = {choice.chosen ? FitState::fits : FitState::unknown, choice.verdict, "",
                reasons_for(plan, choice)};
        if (!choice.chosen) {
            if (std::string nearest = refusal_lines(plan, choice).nearest; !nearest.empty()) {
                cell.reasons.push_back(std::move(nearest));
            }
            return &cell;
        }
        cell.variant = choice.build().variant;
        const Advisories known =
            cached_advisories(planning_.planner.source(choice.source).store(), release.repo);
        if (const Yank* yank = known.find(release.commit, *release.find_build(cell.variant))) {
            cell.is_yanked = true;
            cell.reasons.push_back(yank->describe(release.repo));
        }
        return &cell;
    }

    /// An indirect dependency needs no link of its own, so a missing or drifted link is not
    /// reported.
    void read_links() {
        Witnesses locks;
        const PythonEnvironment* python = services_.python();
        for (KernelStatus& kernel : status_.kernels) {
            if (python == nullptr || !python->is_isolated()) {
                break;
            }
            const LinkState state =
                state_of_link(*python, kernel.release.repo, kernel.release.commit,
                              project_.folder(), locks, services_.reporter());
            if (kernel.direct || state.kind == LinkState::Kind::ok ||
                state.kind == LinkState::Kind::damaged) {
                kernel.link = state;
            }
        }
    }

    void add_question(const Request& request, const Plan& plan, const Choice& choice,
                      KernelFit* cell) {
        const ProjectDependency* listed = project_.file().find_dependency(request.name);
        const Destination& destination = planning_.views.all()[choice.machine];
        Question& question = questions_.emplace_back(
            Question{{request, listed != nullptr ? listed->hub : std::nullopt},
                     choice.release().repo,
                     plan.culprit_of(choice).listing->repo,
                     {destination},
                     cell});
        // `h100,torch=2.14` asks about changing the target `h100`, so the old `h100` need not fit.
        const std::string base = to_lower(split(destination.machine.name, ',').front());
        for (Machine& other : fleet_.machines()) {
            if (to_lower(other.name) != base && fleet_.applies(request, other)) {
                const Destination target{.machine = std::move(other), .effort = Effort::portable};
                question.destinations.push_back(
                    request.backend ? with_backend(services_, target, *request.backend) : target);
            }
        }
    }

    void ask_all() {
        std::mutex mutex;
        parallel_for(questions_.size(), questions_at_once, [&](std::size_t index) {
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
    std::vector<Destination> destinations_;
    LockPlanner planning_;
    ProjectStatus status_;
    /// Indexes into `status_.kernels`, keyed by release.
    std::map<std::string, std::size_t> rows_;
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
        error.rethrow_unless(Errc::lock_outdated);
        return {{error.message()}, project.file().target_names(), {}, std::nullopt};
    }
    const Strings outdated = lock.differences_from(project.file());
    // Use the project's current targets, plus removed targets that locked dependencies still name.
    std::erase_if(lock.targets, [&](const ProjectTarget& target) {
        return project.file().find_target(target.name) != nullptr ||
               std::ranges::none_of(lock.requests, [&](const auto& locked) {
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
