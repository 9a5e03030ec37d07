#include "project/lock_builder.hpp"

#include <fmt/format.h>

#include <set>

#include "base/parallel.hpp"
#include "format/limits.hpp"

namespace khub {

void LockBuilder::add_dependency(const Request& request, const PinPtr& pin) {
    const Release& release = pin->release();
    const auto [first, is_new] =
        first_requests_.emplace(to_lower(release.repo.to_string()), lock_.requests.size());
    if (!is_new) {
        const LockedRequest& other = lock_.requests[first->second];
        if (to_lower(other.kernel) != to_lower(release.to_string())) {
            throw Error(Errc::invalid_input,
                        fmt::format("the dependencies `{}` and `{}` are one kernel, `{}`",
                                    other.request.to_string(), request.to_string(),
                                    release.repo.to_string()))
                .with_hint("keep one of the two");
        }
    }
    const std::size_t place = add(pin);
    lock_.requests.push_back({request, lock_.kernels[place].release.to_string()});
}

Lock LockBuilder::finish() {
    for (std::size_t done = 0; done < pins_.size();) {
        std::vector<std::pair<Requirement, PinPtr>> needed;
        for (; done < pins_.size(); ++done) {
            std::set<std::string> specs;
            for (const Build& build : lock_.kernels[done].release.builds) {
                for (const Requirement& dependency : build.needs.kernel_depends) {
                    if (specs.insert(dependency.to_string()).second) {
                        needed.emplace_back(dependency, pins_[done]);
                    }
                }
            }
        }
        std::vector<PinPtr> answers(needed.size());
        parallel_for(needed.size(), locking_threads, [&](std::size_t index) {
            answers[index] = source_.for_dependency(needed[index].first, *needed[index].second);
        });
        for (std::size_t index = 0; index < needed.size(); ++index) {
            const Requirement& dependency = needed[index].first;
            const std::size_t place = add(answers[index]);
            if (lock_.kernel_for(dependency) == nullptr) {
                lock_.kernels[place].redirected_from.push_back(to_lower(dependency.to_string()));
            }
        }
    }
    return std::move(lock_);
}

std::size_t LockBuilder::add(const PinPtr& pin) {
    const Release& release = pin->release();
    const std::string label = release.to_string();
    const auto [entry, is_new] = places_.emplace(to_lower(label), pins_.size());
    const std::size_t place = entry->second;
    if (!is_new) {
        const Pin& other = *pins_[place];
        if (other.hub_name != pin->hub_name && other.release().commit != release.commit) {
            throw Error(Errc::failure,
                        fmt::format("`{}` is needed from two hubs that differ on it", label))
                .with_note(
                    fmt::format("one has {}, the other {}", other.release().commit, release.commit))
                .with_hint("take the dependencies that lead to it from one hub");
        }
        return place;
    }
    if (pins_.size() == max_locked_kernels) {
        throw too_many_kernels_error(release);
    }
    for (const Build& build : release.builds) {
        if (const std::string reason = pin->why_left_out(build); !reason.empty()) {
            reporter_.warning(
                fmt::format("`{}` ({}) is left out of the lock: {}", label, build.variant, reason));
        }
    }
    pins_.push_back(pin);
    lock_.kernels.push_back({pin->for_lock(), {}});
    return place;
}

}  // namespace khub
