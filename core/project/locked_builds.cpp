#include "project/locked_builds.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/parallel.hpp"
#include "install/fetch.hpp"
#include "install/refusal.hpp"
#include "install/releases/releases.hpp"
#include "install/releases/yanks.hpp"
#include "select/obstacles.hpp"

namespace khub {
namespace {

constexpr std::size_t builds_in_flight = 8;

LockedBuild best_build(Services& services, const LockedKernel& kernel, const NamedMachine& where) {
    const Release& release = kernel.release;
    const auto ranked = rank_offer(services, {release, {}, {}}, where.machine);
    if (ranked.empty() || !ranked.front().usable()) {
        if (const Error refusal = no_build_error(release, ranked, where.machine);
            refusal.code() == Errc::untrusted) {
            throw refusal.with_context(where.name);
        }
        throw Error(Errc::no_matching_build, fmt::format("the locked `{}` has no build for {}",
                                                         release.to_string(), where.name))
            .with_notes(ranked.empty() ? Strings()
                                       : summarize_obstacles(ranked, where.machine).lines)
            .with_hint("run `khub status --target SPEC` to see whether an update would help");
    }
    return {&kernel, release.find_build(ranked.front().variant)};
}

template <typename Item>
void add_once(std::vector<Item>& items, const Item& item) {
    if (std::find(items.begin(), items.end(), item) == items.end()) {
        items.push_back(item);
    }
}

}  // namespace

std::vector<LockedBuild> all_builds(Services& services, const Lock& lock) {
    std::vector<LockedBuild> builds;
    for (const LockedKernel& kernel : lock.kernels) {
        const Release& release = kernel.release;
        for (const Build& build : release.builds) {
            if (const auto denial = services.trust().denial(release.repo, release.commit, build)) {
                services.reporter().warning(fmt::format(
                    "leaving out `{}` ({}): {}", release.to_string(), build.variant, *denial));
            } else {
                builds.push_back({&kernel, &build});
            }
        }
    }
    return builds;
}

std::vector<LockedBuild> builds_for(Services& services, const Lock& lock,
                                    const std::vector<NamedMachine>& machines) {
    Fleet fleet(services, lock.targets);
    std::vector<LockedBuild> builds;
    for (const NamedMachine& machine : machines) {
        std::vector<const LockedKernel*> kernels;
        for (const LockedRequest& locked : lock.requests) {
            if (fleet.applies(locked.request, machine)) {
                add_once(kernels, lock.kernel_for(locked.request.name));
            }
        }
        for (std::size_t next = 0; next < kernels.size(); ++next) {
            const LockedBuild best = best_build(services, *kernels[next], machine);
            add_once(builds, best);
            for (const Requirement& dependency : best.build->needs.kernel_depends) {
                add_once(kernels, lock.kernel_for(dependency));
            }
        }
    }
    return builds;
}

std::vector<Receipt> fetch_locked(Services& services, const Project& project, const Lock& lock,
                                  const std::vector<LockedBuild>& builds) {
    std::map<const LockedKernel*, std::optional<std::string>> hubs;
    for (const LockedKernel& kernel : lock.kernels) {
        hubs.emplace(&kernel, project.hub_of(lock, kernel));
    }
    const BuildUse use = use_by(project);
    std::vector<Receipt> receipts(builds.size());
    parallel_for(builds.size(), builds_in_flight, [&](std::size_t index) {
        const auto [kernel, build] = builds[index];
        receipts[index] = fetch_build(services, hubs.at(kernel), kernel->release, *build, use);
    });
    return receipts;
}

std::vector<LockedBuild> fetch_with_yanks(Services& services, const Project& project,
                                          const Lock& lock,
                                          const std::vector<LockedBuild>& builds) {
    std::vector<LockedBuild> absent;
    std::map<const LockedKernel*, std::future<Advisories>> answers;
    for (const LockedBuild& locked : builds) {
        const Release& release = locked.kernel->release;
        const auto hub_name = project.hub_of(lock, *locked.kernel);
        const Store& store = services.store(hub_name);
        if (store.find({release.repo, release.commit, locked.build->variant})) {
            continue;
        }
        absent.push_back(locked);
        if (!services.settings().offline() && !answers.contains(locked.kernel)) {
            answers[locked.kernel] =
                request_advisories(services.hub(hub_name), store, release.repo);
        }
    }
    fetch_locked(services, project, lock, builds);
    for (auto& [kernel, answer] : answers) {
        keep_advisories_if_given(services.store(project.hub_of(lock, *kernel)),
                                 kernel->release.repo, std::move(answer));
    }
    return absent;
}

BuildUse use_by(const Project& project) {
    const bool has_only_theirs =
        !is_file(project.lock_path()) && is_file(project.kernels_lock_path());
    return {BuildUse::Kind::project,
            has_only_theirs ? project.kernels_lock_path() : project.lock_path()};
}

}  // namespace khub
