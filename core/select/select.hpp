#pragma once

#include <span>
#include <variant>

#include "select/plan.hpp"
#include "trust/policy.hpp"

namespace khub {

struct WantedKernel {
    Requirement requirement;
    /// These are asked in order until a source has a release that fits.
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
        /// The chosen builds' files are checked too.
        builds,
        /// The chosen builds' dependencies are chosen and checked too.
        dependencies,
    };

    std::vector<WantedKernel> kernels;
    /// For each source, where to look for the dependencies of its kernels. The default is the same
    /// source.
    std::map<SourceId, std::vector<SourceId>> dependency_sources;
    /// What a project wants in place of a dependency, keyed by the dependency's spec in lower case.
    std::map<std::string, Requirement> replacements;

    /// Neither `judge` nor `trust` reads files, which keeps `select` free of I/O.
    FitJudge judge;
    TrustPolicy trust = TrustPolicy();

    Depth depth = Depth::dependencies;
    Detail detail = Detail::fitting;
    bool checks_publishers = true;
    /// For libkhub: only compiled tvm-ffi builds count.
    bool without_python = false;
    /// Once any kernel is refused, skip checking the others, since a check may download the build.
    bool all_or_nothing = true;
    /// For a new lock: if a pin must move for one machine or kernel, it moves for all of them.
    bool one_commit_per_release = false;
};

/// Chooses a build of each wanted kernel and of its dependencies for each machine, or returns what
/// it must know first. The same arguments give the same answer. Checking a build may download it,
/// so checks are requested only after names and metadata have settled everything else.
///
/// A refusal is returned as part of the plan. Throws only for too many kernels or dependencies.
std::variant<Plan, Needs> select(const PlanRequest& request, std::span<const Machine> machines,
                                 const Knowledge& known);

/// The versions to try, the highest first. Version 0 counts only when no other is allowed.
std::vector<int> versions_to_try(std::vector<int> offered, const VersionRange& allowed);

}  // namespace khub
