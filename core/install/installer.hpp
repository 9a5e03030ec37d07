#pragma once

#include <set>

#include "install/build_checker.hpp"
#include "install/linking.hpp"

namespace khub {

struct SpecInstallOptions {
    InstallOptions common;
    /// Asks the hub, even if an installation satisfies the spec.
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
    /// Its place in `Plan::choices`.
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
    /// Those that get no link here, because another destination links another build of them.
    std::set<RepoId> linked_elsewhere;
};

/// Applies a plan whose builds were fetched: sets the refs, makes the links, and reports. Returns
/// the kernels, then their dependencies. With nothing to do it hashes and writes nothing.
std::vector<InstalledKernel> apply_plan(Services& services, const Planner& planner,
                                        const Plan& plan, const Installation& installation);

/// For `--with-deps`: installs the missing `python-depends` of a plan that refused nothing. True if
/// there were any; the verdicts are then out of date, and the caller plans again. `is_aliased`
/// tells, by its place, whether an answer's kernel gets an alias, whose packages count too.
bool add_python_depends(Services& services, Planner& planner, const Plan& plan,
                        std::span<const Destination> destinations,
                        const std::function<bool(std::size_t)>& is_aliased);

/// What a link says of a chosen build, and of all that it depends on.
Link describe_as_link(const Plan& plan, std::size_t choice);

}  // namespace khub
