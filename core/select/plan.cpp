#include "select/plan.hpp"

#include <algorithm>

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

}  // namespace khub
