#include "project/lock_writer.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "format/limits.hpp"
#include "select/census.hpp"
#include "select/judge_release.hpp"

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
    /// A lock is closed, so a build stays out if there is no release at all for a dependency.
    [[nodiscard]] bool is_lockable(const PlannedBuild& build) const {
        return !is_left_out_of_locks(build) &&
               std::ranges::all_of(build.dependencies, [this](std::size_t index) {
                   return plan_.choices[index].known != nullptr;
               });
    }

    /// Returns the kernel's place in the lock.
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
    /// Places in the lock's kernels, by lower-case release.
    std::map<std::string, std::size_t> places_;
    /// Places in the lock's requests, by lower-case repository.
    std::map<std::string, std::size_t> first_requests_;
};

}  // namespace

Lock lock_from_plan(const Plan& plan, const std::vector<ProjectDependency>& dependencies,
                    Reporter& reporter) {
    LockWriter writer(plan, reporter);
    for (std::size_t at = 0; at < dependencies.size(); ++at) {
        writer.add_dependency(dependencies[at], plan.outcome(plan.answers[at]));
    }
    return writer.finish();
}

}  // namespace khub
