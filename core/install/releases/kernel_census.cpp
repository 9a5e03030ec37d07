#include "install/releases/kernel_census.hpp"

#include <fmt/format.h>

#include "format/dependency_graph.hpp"
#include "format/limits.hpp"

namespace khub {

void KernelCensus::add_names(const Release& release, const Build& build) {
    const std::scoped_lock lock(mutex_);
    revisions_of(release.repo);
    for (const Requirement& dependency : build.needs.kernel_depends) {
        revisions_of(dependency.repo);
        dependencies_.emplace(release.to_string(), dependency.to_string());
    }
    require_within_limits(release);
}

void KernelCensus::add_taken(const Release& release) {
    const std::scoped_lock lock(mutex_);
    std::set<std::string>& revisions = revisions_of(release.repo);
    if (revisions.insert(release.revision).second && revisions.size() > 1) {
        ++count_;
    }
    require_within_limits(release);
}

void KernelCensus::require_within_limits(const Release& last) const {
    if (count_ > max_locked_kernels) {
        throw too_many_kernels_error(last);
    }
    if (dependencies_.size() > max_dependencies) {
        throw too_many_dependencies_error();
    }
}

std::set<std::string>& KernelCensus::revisions_of(const RepoId& repo) {
    const auto [entry, is_new] = revisions_.try_emplace(to_lower(repo.to_string()));
    count_ += is_new ? 1 : 0;
    return entry->second;
}

Error too_many_kernels_error(const Release& last) {
    return Error(Errc::failure,
                 fmt::format("the dependencies lead to more than {} kernels", max_locked_kernels))
        .with_note(fmt::format("the limit was passed at `{}`", last.to_string()));
}

}  // namespace khub
