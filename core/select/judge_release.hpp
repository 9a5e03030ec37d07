#pragma once

#include "select/select.hpp"

namespace khub {

/// What checking the build of this variant showed; null if it was not checked.
using FindingOf = std::function<std::shared_ptr<const Finding>(const std::string& variant)>;

/// Judges the builds of one release for one machine, without regard to their dependencies.
class ReleaseJudge {
public:
    /// `machine` is nullptr for `any_machine`. The arguments must outlive this object.
    ReleaseJudge(const PlanRequest& request, const Choice& choice, const Machine* machine)
        : request_(request), choice_(choice), machine_(machine) {}

    /// By name, metadata, yanks and denials, the best first.
    [[nodiscard]] std::vector<PlannedBuild> rank(const FindingOf& finding_of) const;
    /// Adds what `build.finding` shows.
    void add_finding(PlannedBuild& build) const;
    /// `rank` spares the plugins the builds whose names rule them out. This adds their reasons.
    void explain(std::vector<PlannedBuild>& builds) const;

private:
    [[nodiscard]] Candidate judge(const Build& build) const;
    void add_vetoes(const Build& build, const std::string& commit, Judgement& judgement) const;

    const PlanRequest& request_;
    const Choice& choice_;
    const Machine* machine_;
};

/// Whether a new lock leaves this build out. A denial is one user's, so a denied build stays in.
bool is_left_out_of_locks(const PlannedBuild& build);

}  // namespace khub
