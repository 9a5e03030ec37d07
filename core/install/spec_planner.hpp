#pragma once

#include "install/build_checker.hpp"
#include "source/local_sources.hpp"

namespace khub {

/// Resolves a spec through the catalog's aliases. Throws `Errc::usage` for a folder.
Requirement requirement_of(Services& services, const Spec& spec);
/// Shows the catalog's note for this alias, if it has a note.
void show_alias_note(Services& services, const Spec& spec);

/// Plans kernels that are named on the command line, for one destination.
class SpecPlanner {
public:
    /// With `may_keep`, an installation that satisfies a spec is taken and no hub is asked.
    SpecPlanner(Services& services, Destination destination, const InstallOptions& options = {},
                bool may_keep = false);

    void want(const Spec& spec);
    void want(const Requirement& requirement);

    /// If the hub is unreachable and the cache has every kernel, the error suggests `--offline`.
    Plan plan();
    /// The error for a refused answer, with notes on what would fit: other versions, related
    /// kernels, or what the cache holds. If the hub fails while those are looked up, they are left
    /// out.
    Error explain(const Plan& plan, const Answer& answer);

    Planner planner;

private:
    [[nodiscard]] Error not_cached_error(const Plan& plan, const Choice& choice) const;
    [[nodiscard]] Strings alternatives_to(const Choice& refused) const;

    Services& services_;
    Destination destination_;
    const PythonEnvironment* linked_;
    std::shared_ptr<CacheSource> cache_;
    /// The sources to search. In `with_cache_`, a cached build counts as installed. `for_links_` is
    /// for kernels that will be linked, and includes the cache only offline or if nothing is
    /// linked.
    std::vector<SourceId> with_cache_;
    std::vector<SourceId> for_links_;
};

/// The best release that a requirement allows, whether or not it fits anything. Offline it comes
/// from the cache. Throws if there is none.
Choice newest_release(Services& services, const Requirement& requirement, bool checks_publisher);

}  // namespace khub
