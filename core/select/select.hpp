#pragma once

#include <span>
#include <variant>

#include "select/plan.hpp"
#include "trust/policy.hpp"

namespace khub {

struct WantedKernel {
    Requirement requirement;
    /// Asked in order, until one has a release that fits.
    std::vector<SourceId> sources;
    /// The release must fit all of these: indexes of machines, or `any_machine`.
    std::vector<std::size_t> machines{0};
    /// Whether a lower version may be taken when the highest does not fit.
    bool may_fall_back = true;
};

struct PlanRequest {
    enum class Depth {
        /// Names and metadata alone decide.
        releases,
        /// The chosen builds are checked too.
        builds,
        /// So is all that they depend on.
        dependencies,
    };

    std::vector<WantedKernel> kernels;
    /// Where the dependencies of a kernel from a source are looked for; by default, in that source.
    std::map<SourceId, std::vector<SourceId>> dependency_sources;
    /// By a dependency's spec in lower case: what a project wants in its place.
    std::map<std::string, Requirement> replacements;

    /// Both only compute: no file is read through them.
    FitJudge judge;
    TrustPolicy trust = TrustPolicy();

    Depth depth = Depth::dependencies;
    Detail detail = Detail::fitting;
    bool checks_publishers = true;
    /// For libkhub: only compiled tvm-ffi builds count.
    bool without_python = false;
    /// Once one kernel is refused, no build of the others is checked, which would download it.
    bool all_or_nothing = true;
    /// For a new lock: a pin that must give way for one machine or kernel gives way for all.
    bool one_commit_per_release = false;
};

/// Chooses a build of each wanted kernel and of its dependencies, for each machine, or says what it
/// must know first. The same arguments give the same answer. Builds are checked, which may download
/// them, only once names and metadata have settled everything else.
///
/// A refusal is part of the plan. Only too many kernels or dependencies throw.
std::variant<Plan, Needs> select(const PlanRequest& request, std::span<const Machine> machines,
                                 const Knowledge& known);

/// The versions to try, the highest first. Version 0 counts only when no other is allowed.
std::vector<int> versions_to_try(std::vector<int> offered, const VersionRange& allowed);

}  // namespace khub
