#pragma once

#include <set>

#include "select/plan.hpp"

namespace khub {

/// Holds a plan to the limits on kernels and dependencies. A kernel counts from when it is named,
/// so that too many are refused before a hub is asked for them.
class Census {
public:
    void add(const Choice& choice, const std::vector<Requirement>& dependencies);
    /// A link describes all that its kernel leads to, so the paths through a plan have a limit too.
    void require_few_enough_paths(const Plan& plan, Errc code) const;

private:
    std::set<std::string>& revisions_of(const RepoId& repo);

    /// By repository. One whose release is not known yet counts as one kernel.
    std::map<std::string, std::set<std::string>> revisions_;
    std::size_t kernels_ = 0;
    /// Who asks for what.
    std::set<std::pair<std::string, std::string>> dependencies_;
};

Error too_many_kernels_error(const Release& last);

}  // namespace khub
