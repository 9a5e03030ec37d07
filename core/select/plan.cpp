#include "select/plan.hpp"

#include <algorithm>

#include "format/fields.hpp"

namespace khub {

bool PlannedBuild::is_refused_for(std::string_view topic) const {
    return std::ranges::any_of(judgement.reasons, [topic](const Reason& reason) {
        return reason.verdict == Verdict::no && reason.topic == topic;
    });
}

bool PlannedBuild::is_refused_only_for(const Strings& topics) const {
    return !usable() && std::ranges::all_of(judgement.reasons, [&topics](const Reason& reason) {
        return reason.verdict != Verdict::no || contains(topics, reason.topic);
    });
}

std::vector<std::size_t> Plan::with_dependencies(std::vector<std::size_t> roots) const {
    std::vector<std::size_t> reached;
    std::vector<bool> is_reached(choices.size());
    for (std::size_t next = 0; next < roots.size(); ++next) {
        const std::size_t place = roots[next];
        if (is_reached[place]) {
            continue;
        }
        is_reached[place] = true;
        reached.push_back(place);
        const Choice& choice = choices[place];
        for (const PlannedBuild& build : choice.builds) {
            if (choice.machine == any_machine || (choice.chosen && &build == &choice.build())) {
                roots.insert(roots.end(), build.dependencies.begin(), build.dependencies.end());
            }
        }
    }
    return reached;
}

std::vector<std::size_t> Plan::all_taken() const {
    std::vector<std::size_t> roots;
    for (const Answer& answer : answers) {
        roots.insert(roots.end(), answer.taken.begin(), answer.taken.end());
    }
    return with_dependencies(std::move(roots));
}

const Choice& Plan::outcome(const Answer& answer) const {
    return choices[answer.refused ? *answer.refused : answer.taken.at(0)];
}

const Choice& Plan::culprit_of(const Choice& choice) const {
    const Choice* culprit = &choice;
    while (culprit->refusal == Refusal::dependency) {
        culprit = &choices[culprit->culprit];
    }
    return *culprit;
}

void Census::add(const Choice& choice, const std::vector<Requirement>& dependencies) {
    const Release& release = choice.release();
    answers_[choice.asked.to_string()] = release.to_string();
    std::set<std::string>& revisions = revisions_of(release.repo);
    // Several versions of a directly requested kernel may be tried, but only one is taken, so only
    // a dependency's extra revisions count.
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

void Census::require_few_enough_paths(Errc code) const {
    std::map<std::string, std::size_t> places;
    DependencyGraph graph;
    const auto place_of = [&](const std::string& label) {
        const std::size_t place = places.emplace(label, places.size()).first->second;
        graph.resize(places.size());
        return place;
    };
    for (const auto& [asker, spec] : dependencies_) {
        const auto answer = answers_.find(spec);
        const std::size_t from = place_of(asker);
        const std::size_t to = place_of(answer != answers_.end() ? answer->second : spec);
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
