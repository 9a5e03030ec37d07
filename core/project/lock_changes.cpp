#include "project/lock_changes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

namespace khub {
namespace {

/// Whether `now` takes the place of `old`: in one repository, or for one of the project's
/// dependencies, since a redirect may change the repository.
bool succeeds(const LockIndex& before, const Release& old, const Lock& after, const Release& now) {
    return old.repo.same_as(now.repo) ||
           std::any_of(after.requests.begin(), after.requests.end(), [&](const auto& locked) {
               const LockedKernel* earlier = before.kernel_for(locked.request.name);
               return earlier != nullptr && &earlier->release == &old &&
                      locked.kernel == now.to_string();
           });
}

/// A sentence for each of the release's builds that its predecessors' signers did not sign.
Strings signer_changes(const std::vector<const Release*>& predecessors, const Release& now) {
    Strings all_signers;
    for (const Release* old : predecessors) {
        for (const Build& build : old->builds) {
            if (!build.signer.empty()) {
                add_unique(all_signers, build.signer);
            }
        }
    }
    Strings changes;
    for (const Build& build : now.builds) {
        Strings signers;
        for (const Release* old : predecessors) {
            if (const Build* earlier = old->find_build(build.variant)) {
                add_unique(signers, earlier->signer);
            }
        }
        // A new variant may outrank a signed one, so it is held to the release's signers.
        signers = signers.empty() ? all_signers : signers;
        if (!signers.empty() && !contains(signers, "") && !contains(signers, build.signer)) {
            changes.push_back(fmt::format(
                "{}: {} before, {} now", build.variant, join(signers, " or "),
                build.signer.empty() ? "no signer that the policy knows" : build.signer));
        }
    }
    return changes;
}

}  // namespace

std::string describe_pin(const Release& release) {
    constexpr std::size_t short_commit = 10;
    const std::string commit = release.commit.substr(0, short_commit);
    return release.revision == release.commit ? commit
                                              : fmt::format("{} ({})", release.revision, commit);
}

std::string PinChange::to_string() const {
    const std::string name = repo().to_string();
    if (!before || !after) {
        return fmt::format("{} {} {}", after ? "Added" : "Removed", name,
                           describe_pin(after ? *after : *before));
    }
    if (before->repo != after->repo) {
        return fmt::format("Updated {} {} -> {} {}", before->repo.to_string(),
                           describe_pin(*before), name, describe_pin(*after));
    }
    if (describe_pin(*before) == describe_pin(*after)) {
        if (std::equal(before->builds.begin(), before->builds.end(), after->builds.begin(),
                       after->builds.end(), [](const Build& old, Build now) {
                           now.signer = old.signer;
                           return now == old;
                       })) {
            return fmt::format("Updated the signers of {} {}", name, describe_pin(*after));
        }
        return fmt::format("Updated the builds of {} {}: {} -> {}", name, describe_pin(*after),
                           before->builds.size(), after->builds.size());
    }
    return fmt::format("Updated {} {} -> {}", name, describe_pin(*before), describe_pin(*after));
}

std::vector<PinChange> pin_changes(const Lock& before, const Lock& after) {
    const LockIndex earlier(before);
    std::set<const Release*> kept;
    std::vector<const Release*> come;
    for (const LockedKernel& kernel : after.kernels) {
        const auto same_repo = earlier.kernels_of(kernel.release.repo);
        if (const auto same = std::ranges::find(same_repo, kernel.release, &LockedKernel::release);
            same != same_repo.end()) {
            kept.insert(&(*same)->release);
        } else {
            come.push_back(&kernel.release);
        }
    }
    std::vector<const Release*> gone;
    for (const LockedKernel& kernel : before.kernels) {
        if (!kept.contains(&kernel.release)) {
            gone.push_back(&kernel.release);
        }
    }
    std::vector<PinChange> changes;
    for (const Release* now : come) {
        auto old = std::find_if(gone.begin(), gone.end(), [now](const Release* release) {
            return release->to_string() == now->to_string();
        });
        if (old == gone.end()) {
            old = std::find_if(gone.begin(), gone.end(), [&](const Release* release) {
                return succeeds(earlier, *release, after, *now);
            });
        }
        changes.push_back({old != gone.end() ? std::optional(**old) : std::nullopt, *now});
        if (old != gone.end()) {
            gone.erase(old);
        }
    }
    for (const Release* old : gone) {
        changes.push_back({*old, std::nullopt});
    }
    std::stable_sort(changes.begin(), changes.end(), [](const auto& left, const auto& right) {
        return left.repo() < right.repo();
    });
    return changes;
}

void check_signers(const Lock& before, const Lock& after, bool accept, Reporter& reporter) {
    constexpr std::size_t most_shown = 5;
    for (const PinChange& change : pin_changes(before, after)) {
        if (!change.after) {
            continue;
        }
        std::vector<const Release*> predecessors;
        if (change.before) {
            predecessors.push_back(&*change.before);
        }
        for (const LockedKernel& kernel : before.kernels) {
            if (!change.before && kernel.release.repo.same_as(change.repo())) {
                predecessors.push_back(&kernel.release);
            }
        }
        Strings changes = signer_changes(predecessors, *change.after);
        if (changes.empty()) {
            continue;
        }
        const std::string message =
            fmt::format("the signer of `{}` changed in {}", change.after->to_string(),
                        count_of(changes.size(), "build"));
        if (accept) {
            reporter.warning(message + "; " + changes.front());
            continue;
        }
        changes.resize(std::min(changes.size(), most_shown));
        throw Error(Errc::untrusted, message)
            .with_notes(changes)
            .with_hint(
                "ask the publisher; if the change is meant, run `khub update` or `khub lock` "
                "with `--accept-signer-change`");
    }
}

}  // namespace khub
