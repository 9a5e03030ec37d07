#include "select/census.hpp"

#include <fmt/format.h>

#include "format/dependency_graph.hpp"
#include "format/limits.hpp"

namespace khub {

void Census::add(const Choice& choice, const std::vector<Requirement>& dependencies) {
    const Release& release = choice.release();
    std::set<std::string>& revisions = revisions_of(release.repo);
    // Of the versions that are tried for a kernel that was asked for, only one is taken.
    if (!choice.needed_by.empty() && revisions.insert(release.revision).second &&
        revisions.size() > 1) {
        ++kernels_;
    }
    for (const Requirement& dependency : dependencies) {
        revisions_of(dependency.repo);
        dependencies_.emplace(release.to_string(), dependency.to_string());
    }
    if (kernels_ > max_locked_kernels) {
        throw too_many_kernels_error(release);
    }
    if (dependencies_.size() > max_dependencies) {
        throw too_many_dependencies_error();
    }
}

void Census::require_few_enough_paths(const Plan& plan, Errc code) const {
    if (dependencies_.empty()) {
        return;
    }
    // A release is one kernel, on however many machines.
    std::map<std::string, std::size_t> places;
    std::vector<std::size_t> place_of;
    for (const Choice& choice : plan.choices) {
        const std::string label = choice.known ? choice.release().to_string() : "";
        place_of.push_back(places.emplace(label, places.size()).first->second);
    }
    std::set<std::pair<std::size_t, std::size_t>> edges;
    for (std::size_t index = 0; index < plan.choices.size(); ++index) {
        for (const PlannedBuild& build : plan.choices[index].builds) {
            for (const std::size_t dependency : build.dependencies) {
                edges.emplace(place_of[index], place_of[dependency]);
            }
        }
    }
    DependencyGraph graph(places.size());
    for (const auto& [from, to] : edges) {
        graph[from].push_back(to);
    }
    if (has_too_many_dependencies(graph)) {
        throw too_many_dependencies_error().with_code(code);
    }
}

std::set<std::string>& Census::revisions_of(const RepoId& repo) {
    const auto [entry, is_new] = revisions_.try_emplace(to_lower(repo.to_string()));
    kernels_ += is_new ? 1 : 0;
    return entry->second;
}

Error too_many_kernels_error(const Release& last) {
    return Error(Errc::failure,
                 fmt::format("the dependencies lead to more than {} kernels", max_locked_kernels))
        .with_note(fmt::format("the limit was passed at `{}`", last.to_string()));
}

}  // namespace khub
