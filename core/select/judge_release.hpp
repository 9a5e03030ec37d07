#pragma once

#include "select/select.hpp"

namespace khub {

/// Returns the result of checking this variant's build, or null if the build was not checked.
using FindingOf = std::function<std::shared_ptr<const Finding>(const std::string& variant)>;

/// Judges the builds of one release for one machine, without regard to their dependencies.
class ReleaseJudge {
public:
    /// `machine` is nullptr for `any_machine`. The arguments must outlive this object.
    ReleaseJudge(const PlanRequest& request, const Choice& choice, const Machine* machine)
        : request_(request), choice_(choice), machine_(machine) {}

    /// Judges the builds by name, metadata, yanks and denials, and returns them best first.
    [[nodiscard]] std::vector<PlannedBuild> rank(const FindingOf& finding_of) const;
    /// Updates the build's judgement with the results in `build.finding`.
    void add_finding(PlannedBuild& build) const;
    /// Adds the plugins' reasons to builds that their names rule out. `rank` skips the plugins for
    /// those builds.
    void explain(std::vector<PlannedBuild>& builds) const;

private:
    [[nodiscard]] Candidate judge(const Build& build) const;
    void add_vetoes(const Build& build, const std::string& commit, Judgement& judgement) const;

    const PlanRequest& request_;
    const Choice& choice_;
    const Machine* machine_;
};

/// Whether a new lock leaves this build out. A denied build stays in, because a denial is one
/// user's setting and the lock is shared.
bool is_left_out_of_locks(const PlannedBuild& build);

}  // namespace khub
