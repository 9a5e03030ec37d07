#pragma once

#include "install/build_checker.hpp"
#include "source/local_sources.hpp"

namespace khub {

/// The requirement that a spec stands for, by the catalog's aliases. Not for a folder.
Requirement requirement_of(Services& services, const Spec& spec);
/// Shows what the catalog has to say to those who type this name.
void show_alias_note(Services& services, const Spec& spec);

/// Plans kernels that are named on the command line, for one destination.
class SpecPlanner {
public:
    /// With `may_keep`, an installation that satisfies a spec is taken and no hub is asked.
    SpecPlanner(Services& services, Destination destination, const InstallOptions& options = {},
                bool may_keep = false);

    void want(const Spec& spec);
    void want(const Requirement& requirement);

    /// Where the hub is out of reach and the cache would do, the error says so.
    Plan plan();
    /// The error for a refused answer, with what would fit: other versions, related kernels, or
    /// what the cache holds. A hub that fails here leaves those out.
    Error explain(const Plan& plan, const Answer& answer);

    Planner planner;

private:
    [[nodiscard]] Error not_cached_error(const Plan& plan, const Choice& choice) const;
    [[nodiscard]] Strings alternatives_to(const Choice& refused) const;

    Services& services_;
    Destination destination_;
    const PythonEnvironment* linked_;
    std::shared_ptr<CacheSource> cache_;
    /// Where kernels are looked for: with a build in the cache counting as installed, and without.
    std::vector<SourceId> with_cache_;
    std::vector<SourceId> for_links_;
};

/// The best release that a requirement allows, whether or not it fits anything. Offline it comes
/// from the cache. Throws if there is none.
Choice newest_release(Services& services, const Requirement& requirement, bool checks_publisher);

}  // namespace khub
