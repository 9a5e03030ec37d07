#include "project/sync_check.hpp"

#include <unistd.h>

#include "environment/alias.hpp"
#include "environment/startup_file.hpp"
#include "project/lock_plan.hpp"
#include "project/run_plan.hpp"
#include "select/refusal.hpp"

namespace khub {
namespace {

class SyncCheck {
public:
    SyncCheck(Services& services, const Project& project, const Lock& lock,
              const InstallOptions& options)
        : services_(services),
          project_(project),
          options_(options),
          planning_(services, project, lock, find_destinations(services, Effort::read), options) {}

    Strings run() {
        planning_.planner.request.all_or_nothing = false;
        const Plan plan = planning_.plan_for_machines();
        for (const Answer& answer : plan.answers) {
            if (answer.refused) {
                add_unique(differences_, refusal_error(plan, plan.outcome(answer)).message());
            }
        }
        const std::map<RepoId, std::size_t> direct = directly_linked(plan);
        const PythonEnvironment* python = nullptr;
        for (const Destination& destination : planning_.views.all()) {
            python = python != nullptr ? python : options_.linked_python(destination);
        }
        for (const std::size_t index : plan.all_taken()) {
            const Choice& choice = plan.choices[index];
            const Link link = describe_as_link(plan, index);
            if (options_.linked_python(planning_.views.all()[choice.machine]) != nullptr) {
                wanted_.insert(key_of(link.build));
            }
            const auto wish = direct.find(link.build.repo);
            if (wish != direct.end() && plan.answers[wish->second].taken.front() == index &&
                link_refusal(*python, link).empty()) {
                check_link(*python, link, planning_.wants[wish->second].locked->request);
                continue;
            }
            if (!is_copied(python, key_of(link.build))) {
                check_stored(planning_.planner.source(choice.source).store(), link.build);
            }
            if (wanted_.contains(key_of(link.build)) && wish == direct.end()) {
                check_dependency_link(*python, link);
            }
        }
        if (python != nullptr) {
            check_rest_of_environment(*python);
        }
        return std::move(differences_);
    }

private:
    /// The answer's index for each kernel that gets a link of its own. The last target wins.
    [[nodiscard]] std::map<RepoId, std::size_t> directly_linked(const Plan& plan) const {
        std::map<RepoId, std::size_t> answers;
        for (std::size_t at = 0; at < plan.answers.size(); ++at) {
            const Choice& choice = plan.outcome(plan.answers[at]);
            if (!plan.answers[at].refused &&
                options_.linked_python(planning_.views.all()[choice.machine]) != nullptr) {
                answers[choice.release().repo] = at;
            }
        }
        return answers;
    }

    void differ(const LinkedBuild& build, const std::string& clause) {
        add_unique(differences_, fmt::format("`{}`: {}", build.release().to_string(), clause));
    }

    void check_link(const PythonEnvironment& python, const Link& wanted, const Request& request) {
        const LinkedBuild& build = wanted.build;
        const LinkState state = state_of_link(python, build.repo, build.commit, project_.folder(),
                                              locks_, services_.reporter());
        if (state.kind != LinkState::Kind::ok) {
            return differ(build, state.problem);
        }
        const Link link = find_link(python, build.repo).value();
        const ProjectDependency* listed = project_.file().find_dependency(request.name);
        const bool wants_alias =
            listed != nullptr && listed->alias &&
            may_have_alias(python, link, require_stand_in(services_.catalog(), build.repo));
        const auto mode = options_.link_mode_asked_for();
        if (link.build.variant != build.variant) {
            differ(build, fmt::format("`import {}` gives {}, and this machine takes {}",
                                      link.module, link.build.variant, build.variant));
        } else if (!std::ranges::is_permutation(link.dependencies, wanted.dependencies,
                                                is_same_build)) {
            differ(build, "its link has other builds of the kernels that it needs");
        } else if (const std::string damage = loader_damage(link); !damage.empty()) {
            differ(build, damage);
        } else if (mode && parse_link_mode(*mode) != link.mode) {
            differ(build, fmt::format("its link has the mode `{}`", to_string(link.mode)));
        } else if (wants_alias && link.alias.empty()) {
            differ(build, "it has no alias");
        } else if (!wants_alias && link.alias_owners == Strings{project_.folder()}) {
            differ(build, fmt::format("it still has the alias `{}`", link.alias));
        }
    }

    /// A dependency needs no link if another build already has its import name.
    void check_dependency_link(const PythonEnvironment& python, Link wanted) {
        wanted.direct = false;
        const auto link = find_link(python, wanted.build.repo);
        if (!link && link_refusal(python, wanted).empty()) {
            differ(wanted.build, "it is not linked");
        } else if (const std::string damage =
                       link && is_same_build(link->build, wanted.build) ? link_damage(*link) : "";
                   !damage.empty()) {
            differ(wanted.build, damage);
        }
    }

    /// A read-only environment counts as bound if any project's plan in it has these builds, so
    /// that it works for other checkouts of the project.
    [[nodiscard]] bool is_bound(const PythonEnvironment& python) const {
        std::vector<fs::path> projects{project_.folder()};
        if (access(python.install_folder().c_str(), W_OK) != 0) {
            std::ranges::copy(bound_projects(python), std::back_inserter(projects));
        }
        return std::ranges::any_of(projects, [&](const fs::path& project) {
            return bound_builds(python, project).value_or(std::set<BuildKey>()) == wanted_;
        });
    }

    /// A link with copies needs no cache, and container images usually leave the cache out.
    bool is_copied(const PythonEnvironment* python, const BuildKey& key) {
        if (!copied_) {
            copied_.emplace();
            for (const Link& link : python != nullptr ? list_links(*python) : std::vector<Link>()) {
                for (const LinkedBuild* build : builds_of(link)) {
                    if (link.mode == LinkMode::copy) {
                        copied_->insert(key_of(*build));
                    }
                }
            }
        }
        return copied_->contains(key);
    }

    void check_stored(const Store& store, const LinkedBuild& build) {
        if (!store.find_intact(key_of(build))) {
            differ(build, fmt::format("{} is not {}in the cache", build.variant,
                                      store.find(key_of(build)) ? "intact " : ""));
        }
    }

    void check_rest_of_environment(const PythonEnvironment& python) {
        const bool builds_match = differences_.empty();
        for (const Link& link : list_links(python)) {
            const bool is_locked = std::ranges::any_of(
                wanted_, [&](const BuildKey& key) { return key.repo.same_as(link.build.repo); });
            if (!is_locked && is_owned_by(link, project_.folder())) {
                differ(link.build, "it is linked, and the lock does not have it for this machine");
            }
        }
        if (builds_match && !is_bound(python)) {
            differences_.emplace_back("the `kernels` package does not answer from this lock");
        } else if (const std::string damage = builds_match ? hook_damage(python) : "";
                   !damage.empty()) {
            differences_.push_back(damage);
        }
    }

    Services& services_;
    const Project& project_;
    const InstallOptions& options_;
    LockPlanner planning_;
    Witnesses locks_;
    /// The builds that belong in the environment.
    std::set<BuildKey> wanted_;
    std::optional<std::set<BuildKey>> copied_;
    Strings differences_;
};

}  // namespace

Strings check_sync(Services& services, const Project& project, const SyncOptions& options) {
    const Lock lock = current_lock(
        services, project, options.mode == LockMode::frozen ? LockMode::frozen : LockMode::locked);
    return SyncCheck(services, project, lock, options.install).run();
}

}  // namespace khub
