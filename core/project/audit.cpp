#include "project/audit.hpp"

#include <algorithm>

#include "base/parallel.hpp"
#include "hub/hub.hpp"
#include "project/project.hpp"
#include "source/hub_source.hpp"
#include "source/kept_facts.hpp"

namespace khub {
namespace {

constexpr std::size_t kernels_in_flight = 16;

/// Throws if the advisories cannot be read. An install carries on without them, but an audit must
/// fail.
Advisories read_advisories(Services& services, const RepoId& repo, HubSource& source) {
    const std::string origin = fmt::format("{} of `{}`", advisories_file, repo.to_string());
    if (services.settings().offline()) {
        const auto cached = source.store().read_side_file(repo, advisories_file);
        return cached ? Advisories::parse(*cached, "the cached " + origin) : Advisories{};
    }
    const Hub& hub = source.hub();
    // Also ask for the refs: a deleted repository would otherwise look as if it had no yanks.
    auto refs = hub.refs(repo);
    auto file = hub.read_file(repo, advisories_branch, advisories_file, max_advisories_bytes);
    refs.get();
    const auto text = file.get();
    Advisories advisories = text ? Advisories::parse(*text, origin) : Advisories{};
    keep_advisories(source.store(), repo, advisories, source.endpoint());
    return advisories;
}

/// Whether the release's branch has moved on to a build of this variant that is not yanked.
bool has_successor(const Hub& hub, const Release& release, const std::string& variant,
                   const Advisories& advisories) {
    const auto head = hub.refs(release.repo).get().commit_of(release.revision);
    if (!head || *head == release.commit) {
        return false;
    }
    const std::string folder = "build/" + variant;
    Build build;
    build.variant = variant;
    build.files = files_below(hub.tree(release.repo, *head, folder, true).get().files, folder);
    build.files_hash = files_hash(build.files);
    return !build.files.empty() && advisories.find(*head, build) == nullptr;
}

/// A locked kernel that depends on `kernel`, directly or not; nullptr if there is none.
const LockedKernel* dependant_of(const Lock& lock, const LockedKernel& kernel) {
    const LockIndex index(lock);
    for (const LockedKernel& other : lock.kernels) {
        const auto closure = index.closure_of(other);
        if (&other != &kernel &&
            std::find(closure.begin(), closure.end(), &kernel) != closure.end()) {
            return &other;
        }
    }
    return nullptr;
}

/// The advice for a yanked build when the release's branch has no replacement.
std::string fix_without_successor(const Lock& lock, const LockedKernel& locked, const Yank& yank,
                                  const Advisories& advisories) {
    const Release& release = locked.release;
    const std::string kernel = release.repo.to_string();
    const LockedKernel* dependant = dependant_of(lock, locked);
    if (yank.use) {
        return fmt::format("run `khub add {}@rev:{}`", kernel, *yank.use);
    }
    if (std::ranges::any_of(release.builds, [&](const Build& build) {
            return advisories.find(release.commit, build) == nullptr;
        })) {
        return fmt::format("run `khub update {}`, which drops the build or takes its replacement",
                           kernel);
    }
    return fmt::format(
        "no build is left; run `khub update {}` once it has a new one, or do without {}", kernel,
        dependant == nullptr
            ? "it"
            : fmt::format("`{}`, which depends on it", dependant->release.repo.to_string()));
}

std::vector<AuditFinding> audit_kernel(Services& services, const Lock& lock,
                                       const LockedKernel& kernel, HubSource& source) {
    const Release& locked = kernel.release;
    const bool offline = services.settings().offline().has_value();
    const Advisories advisories = read_advisories(services, locked.repo, source);
    const Release release = locked.without_builds();
    std::vector<AuditFinding> findings;
    for (const Build& build : locked.builds) {
        if (const Yank* yank = advisories.find(locked.commit, build)) {
            const bool can_update =
                !offline && has_successor(source.hub(), locked, build.variant, advisories);
            findings.push_back({release, *yank,
                                can_update
                                    ? fmt::format("run `khub update {}`", locked.repo.to_string())
                                    : fix_without_successor(lock, kernel, *yank, advisories)});
        }
    }
    return findings;
}

}  // namespace

Audit audit_project(Services& services, const Project& project) {
    const Lock lock = current_lock(services, project, LockMode::frozen);
    if (services.settings().offline()) {
        services.reporter().warning("offline, so only the yanks that the cache has seen are known");
    }
    const auto hubs = project.hubs_of(lock);
    std::vector<std::vector<AuditFinding>> by_kernel(lock.kernels.size());
    parallel_for(lock.kernels.size(), kernels_in_flight, [&](std::size_t i) {
        const LockedKernel& kernel = lock.kernels[i];
        by_kernel[i] = audit_kernel(services, lock, kernel, *services.hub_source(hubs[i]));
    });
    Audit audit{.kernels = lock.kernels.size(), .findings = {}};
    for (const auto& findings : by_kernel) {
        audit.findings.insert(audit.findings.end(), findings.begin(), findings.end());
    }
    return audit;
}

}  // namespace khub
