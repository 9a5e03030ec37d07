#pragma once

#include <functional>

#include "select/select.hpp"
#include "source/source.hpp"

namespace khub {

/// The one loop that feeds `select`: it asks the sources for all that is needed at once, and asks
/// `select` again. What it has learnt serves its later plans too.
class Planner {
public:
    /// Fills in a finding that has the release and the build as the source lists them. It may
    /// throw: a refusal of the trust policy, or a build that cannot be had, then becomes the
    /// finding.
    using Check = std::function<void(Source&, const CheckNeed&, Finding&)>;

    /// `will_fetch` says that `check` downloads builds.
    Planner(std::vector<Machine> machines, FitJudge judge, TrustPolicy trust, Check check,
            bool will_fetch = false);

    /// Returns the id for `request`. Adding a source with the same id again changes nothing.
    SourceId add(const std::shared_ptr<Source>& source);
    [[nodiscard]] Source& source(const SourceId& id) const { return *sources_.at(id); }

    /// Throws where a source fails to answer, and for bytes that are not what they should be.
    Plan plan();
    /// Makes the next plan check its builds again.
    void forget_findings() { known_.findings.clear(); }

    /// What the next plan is about.
    PlanRequest request;

private:
    void list(const std::vector<ListNeed>& needs, bool remote);
    void read(const std::vector<ReadNeed>& needs);
    void check(const std::vector<CheckNeed>& needs);

    std::vector<Machine> machines_;
    Check check_;
    bool will_fetch_;
    std::map<SourceId, std::shared_ptr<Source>> sources_;
    Knowledge known_;
};

}  // namespace khub
