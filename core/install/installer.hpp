#pragma once

#include <set>

#include "install/build_checker.hpp"
#include "install/linking.hpp"

namespace khub {

struct SpecInstallOptions {
    InstallOptions common;
    /// Asks the hub even if an installed kernel already satisfies the spec.
    bool upgrade = false;
    /// Also links the Python package that the catalog says the kernel stands in for.
    bool alias = false;
};

/// Installs what was asked for, then its dependencies, and returns them in that order. Links are
/// made only after every build is in the store. Warnings go to the reporter.
std::vector<InstalledKernel> install_specs(Services& services, const std::vector<Spec>& specs,
                                           Destination destination,
                                           const SpecInstallOptions& options);

/// A kernel of a plan that was asked for by name.
struct DirectKernel {
    /// The kernel's index in `Plan::choices`.
    std::size_t choice = 0;
    /// For `Link::names` and `Link::install_arguments`.
    Strings names;
    Strings install_arguments;
    bool alias = false;
};

struct Installation {
    const Destination& destination;
    const InstallOptions& options;
    std::vector<DirectKernel> kernels;
    /// For `Link::owners`.
    std::string owner;
    /// Keeps the builds from `gc`, as in `BuildCheckOptions`.
    std::optional<BuildUse> use;
    /// Kernels that get no link here, because another destination links a different build of them.
    std::set<RepoId> linked_elsewhere;
};

/// Applies a plan whose builds were fetched: sets the refs, makes the links, and reports. Returns
/// the kernels, then their dependencies. With nothing to do it hashes and writes nothing.
std::vector<InstalledKernel> apply_plan(Services& services, const Planner& planner,
                                        const Plan& plan, const Installation& installation);

/// For `--with-deps`: installs the missing `python-depends` of a plan without refusals. Returns
/// true if it installed any; the verdicts are then stale and the caller must plan again.
/// `is_aliased` takes an answer's index and says whether the packages of that kernel's alias are
/// needed too.
bool add_python_depends(Services& services, Planner& planner, const Plan& plan,
                        std::span<const Destination> destinations,
                        const std::function<bool(std::size_t)>& is_aliased);

/// The link record for a chosen build and all of its dependencies.
Link describe_as_link(const Plan& plan, std::size_t choice);

}  // namespace khub
