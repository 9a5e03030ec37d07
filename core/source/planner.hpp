#pragma once

#include <functional>

#include "select/select.hpp"
#include "source/source.hpp"

namespace khub {

/// Drives `select`: gets everything that `select` needs from the sources in parallel, then calls it
/// again until there is a plan. The answers are kept for later plans.
class Planner {
public:
    /// Completes a finding, which starts with the release and the build as the source lists them.
    /// If the callback throws because of the trust policy or an unavailable build, that error
    /// becomes the finding.
    using Check = std::function<void(Source&, const CheckNeed&, Finding&)>;

    /// `will_fetch` says that `check` downloads builds.
    Planner(std::vector<Machine> machines, FitJudge judge, TrustPolicy trust, Check check,
            bool will_fetch = false);

    /// Returns the id to use in `request`. Adding a source with the same id again changes nothing.
    SourceId add(const std::shared_ptr<Source>& source);
    [[nodiscard]] Source& source(const SourceId& id) const { return *sources_.at(id); }

    /// Throws if a source fails to answer, or if an integrity check fails.
    Plan plan();
    /// Makes the next plan check its builds again.
    void forget_findings() { known_.findings.clear(); }

    /// The input to the next `plan`.
    PlanRequest request;
    /// If set, it is called before each wait for a hub's listings, to begin other work meanwhile.
    std::function<void()> before_waiting;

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
