#pragma once

#include "base/reporter.hpp"
#include "format/lock.hpp"
#include "select/plan.hpp"

namespace khub {

/// The lock for a plan that answers each of the dependencies, first for `any_machine`. It warns of
/// the builds that it leaves out.
Lock lock_from_plan(const Plan& plan, const std::vector<ProjectDependency>& dependencies,
                    Reporter& reporter);

}  // namespace khub
