#include "workflow/publish/audit.hpp"

#include <fmt/format.h>

#include "base/parallel.hpp"
#include "hub/hub.hpp"
#include "workflow/project/project.hpp"
#include "workflow/releases.hpp"

namespace khub {
namespace {

constexpr std::size_t kernels_in_flight = 16;

/// An install goes on without advisories that it cannot read; an audit must not pass.
Advisories read_advisories(Services& services, const RepoId& repo,
                           const std::optional<std::string>& hub_name) {
    const Hub& hub = services.hub(hub_name);
    // A repository that is gone would otherwise look like one with no yanks.
    auto refs = hub.refs(repo);
    auto file = hub.read_file(repo, advisories_branch, advisories_file, max_advisories_bytes);
    refs.get();
    const auto text = file.get();
    const std::string origin = fmt::format("{} of `{}`", advisories_file, repo.to_string());
    Advisories advisories = text ? Advisories::parse(*text, origin) : Advisories{};
    keep_advisories(services.store(hub_name), repo, advisories);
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

std::string fix_for(const Release& release, const Yank& yank, bool can_update) {
    const std::string kernel = release.repo.to_string();
    if (can_update) {
        return fmt::format("run `khub update {}`", kernel);
    }
    if (yank.use) {
        return fmt::format("run `khub add {}@rev:{}`", kernel, *yank.use);
    }
    return fmt::format("run `khub update {}`, which drops the build or takes its replacement",
                       kernel);
}

std::vector<AuditFinding> audit_kernel(Services& services, const Release& locked,
                                       const std::optional<std::string>& hub_name) {
    const bool offline = services.settings().offline().has_value();
    const Advisories advisories = offline ? cached_advisories(services.store(hub_name), locked.repo)
                                          : read_advisories(services, locked.repo, hub_name);
    Release release = locked;
    release.builds.clear();
    std::vector<AuditFinding> findings;
    for (const Build& build : locked.builds) {
        if (const Yank* yank = advisories.find(locked.commit, build)) {
            const bool can_update = !offline && has_successor(services.hub(hub_name), locked,
                                                              build.variant, advisories);
            findings.push_back({release, *yank, fix_for(locked, *yank, can_update)});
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
    std::vector<std::vector<AuditFinding>> by_kernel(lock.kernels.size());
    parallel_for(lock.kernels.size(), kernels_in_flight, [&](std::size_t i) {
        const LockedKernel& kernel = lock.kernels[i];
        by_kernel[i] = audit_kernel(services, kernel.release, project.hub_of(lock, kernel));
    });
    Audit audit{.kernels = lock.kernels.size(), .findings = {}};
    for (const auto& findings : by_kernel) {
        audit.findings.insert(audit.findings.end(), findings.begin(), findings.end());
    }
    return audit;
}

}  // namespace khub
