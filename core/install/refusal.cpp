#include "install/refusal.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/parallel.hpp"
#include "catalog/catalog.hpp"
#include "hub/hub.hpp"
#include "install/fetch.hpp"
#include "install/prospect.hpp"
#include "select/name_rules.hpp"
#include "select/obstacles.hpp"
#include "store/store.hpp"

namespace khub {
namespace {

constexpr std::size_t most_alternatives = 8;

/// Refusals that are not about fit: a build that would otherwise have been taken.
struct Veto {
    Strings topics;
    Errc code;
    std::string_view headline;
    std::string_view hint;
};

std::optional<Error> vetoed(const Release& release, const std::vector<Candidate>& candidates,
                            const Veto& veto) {
    constexpr std::size_t most_reasons = 6;
    Strings notes;
    for (const Candidate& candidate : candidates) {
        const auto& reasons = candidate.judgement.reasons;
        const bool only_vetoed =
            std::all_of(reasons.begin(), reasons.end(), [&veto](const Reason& reason) {
                return reason.verdict != Verdict::no || contains(veto.topics, reason.topic);
            });
        for (const std::string& text :
             only_vetoed ? candidate.judgement.texts(Verdict::no) : Strings()) {
            notes.push_back(fmt::format("{}: {}", candidate.variant, text));
        }
    }
    if (notes.empty()) {
        return std::nullopt;
    }
    if (const std::size_t count = notes.size(); count > most_reasons) {
        notes.resize(most_reasons);
        notes.push_back(fmt::format("and {} more", count - most_reasons));
    }
    return Error(veto.code, fmt::format("the build of `{}` for this target {}", release.to_string(),
                                        veto.headline))
        .with_notes(notes)
        .with_hint(std::string(veto.hint));
}

/// The way on where the builds on offer are all for other backends; else empty.
std::string backend_hint(const std::vector<Candidate>& candidates, const Machine& machine) {
    Strings offered;
    for (const Candidate& candidate : candidates) {
        if (!candidate.name) {
            continue;
        }
        if (candidate.name->backend.empty() || is_for_backend(*candidate.name, machine.kind)) {
            return "";
        }
        add_unique(offered, candidate.name->backend);
    }
    if (contains(offered, host_kind)) {
        return fmt::format("`--backend {}` takes a build for the CPU", host_kind);
    }
    if (offered.empty() || !machine.kind.is_host || machine.torch_backend != host_kind) {
        return "";
    }
    return fmt::format(
        "this environment's Torch is built for the CPU; install one that is built for {}, or "
        "describe another machine with `--target`",
        fmt::join(offered, " or "));
}

/// Whether the cache has folders of an allowed version that khub did not put there.
bool has_unverified_builds(const Store& store, const Requirement& requirement) {
    const fs::path refs = store.ref_path(requirement.repo, "main").parent_path();
    for (const std::string& name : list_folder(refs)) {
        const auto version = version_of_branch(name);
        const bool allowed = requirement.revision
                                 ? name == requirement.revision
                                 : version && requirement.versions.allows(*version);
        const std::string commit = allowed ? store.ref(requirement.repo, name).value_or("") : "";
        for (const std::string& variant :
             is_commit_id(commit) ? store.variants_present(requirement.repo, commit) : Strings()) {
            if (!store.find({requirement.repo, commit, variant})) {
                return true;
            }
        }
    }
    return false;
}

std::vector<Requirement> alternatives_to(Services& services, const Release& refused,
                                         const std::optional<std::string>& hub_name) {
    std::vector<Requirement> alternatives;
    std::vector<int> versions = services.hub(hub_name).refs(refused.repo).get().versions();
    std::erase(versions, refused.version);
    versions.resize(std::min(versions.size(), most_alternatives));
    for (const int version : versions) {
        alternatives.push_back({refused.repo, VersionRange::exactly(version)});
    }
    for (const RepoId& related : services.catalog().related_to(refused.repo)) {
        alternatives.push_back({related});
    }
    return alternatives;
}

}  // namespace

Error no_build_error(const Release& release, const std::vector<Candidate>& candidates,
                     const Machine& machine) {
    const std::vector<Veto> vetoes = {
        {{offer_topic::denied},
         Errc::untrusted,
         "is denied",
         "see `deny` under `[trust]` in the project or the config"},
        {{"label", "arch", "driver"},
         Errc::integrity,
         "is not what its name or metadata says",
         "tell its publisher; `khub check` finds this before a release"},
        {{offer_topic::defect},
         Errc::integrity,
         "has metadata that cannot be used",
         "upgrade khub if the metadata is for a newer one; otherwise tell its publisher"},
        {{"library", "symbol", "symbol-version", "binary"},
         Errc::link_check,
         "would fail at import",
         "install what is missing, or the Torch that it was built for; `--no-link-check` installs "
         "it anyway"},
        {{offer_topic::yanked},
         Errc::no_matching_build,
         "was withdrawn",
         "install the last good build, if one is named above; `khub info` lists the other "
         "versions"},
    };
    for (const Veto& veto : vetoes) {
        std::vector<Candidate> concerned;
        std::copy_if(candidates.begin(), candidates.end(), std::back_inserter(concerned),
                     [&veto](const Candidate& candidate) {
                         const auto& reasons = candidate.judgement.reasons;
                         // A false label comes with the obstacles that follow from it, which alone
                         // are no veto.
                         return veto.topics.front() != "label" ||
                                std::any_of(
                                    reasons.begin(), reasons.end(),
                                    [](const Reason& reason) { return reason.topic == "label"; });
                     });
        if (const auto error = vetoed(release, concerned, veto)) {
            return *error;
        }
    }
    const Obstacles obstacles = summarize_obstacles(candidates, machine);
    const Error error =
        Error(Errc::no_matching_build,
              fmt::format("`{}` has no build for {}", release.to_string(), machine.to_string()))
            .with_notes(obstacles.lines);
    if (!machine.has_framework()) {
        return error.with_hint(
            "install Torch or `apache-tvm-ffi` first, or describe the machine with `--target`, as "
            "in `--target cpu,torch=2.13`");
    }
    const std::string way_on =
        obstacles.nearest.empty() ? backend_hint(candidates, machine) : obstacles.nearest;
    return error.with_hint(
        way_on.empty() ? fmt::format("`khub why {}` judges every build", release.to_string())
                       : way_on);
}

Error not_cached_error(Services& services, const Store& store, const Requirement& requirement,
                       const Machine& machine) {
    Strings notes;
    for (const Offer& offer : cached_offers(store, requirement, std::nullopt)) {
        for (const std::string& line :
             summarize_obstacles(rank_offer(services, offer, machine), machine).lines) {
            notes.push_back(fmt::format("of `{}` there, {}", offer.release.to_string(), line));
        }
    }
    if (has_unverified_builds(store, requirement)) {
        return unverified_offline_error(fmt::format("`{}`", requirement.to_string()))
            .with_notes(notes);
    }
    return Error(Errc::offline,
                 fmt::format("the cache has no build of `{}` for {}, and khub is offline ({})",
                             requirement.to_string(), machine.to_string(),
                             services.settings().offline().value_or("")))
        .with_notes(notes)
        .with_hint(
            "run this once with a hub in reach, or bring the build with `khub bundle import`");
}

Error with_cached_way_on(Services& services, const Error& error, const Store& store,
                         const Requirement& requirement, const Machine& machine) {
    if (error.code() != Errc::network) {
        return error;
    }
    for (const Offer& offer : cached_offers(store, requirement, std::nullopt)) {
        const Candidate best = rank_offer(services, offer, machine).front();
        if (best.usable() &&
            store.find_intact({offer.release.repo, offer.release.commit, best.variant})) {
            return error.with_hint(
                fmt::format("`--offline` takes `{}` from the cache", offer.release.to_string()));
        }
    }
    return error;
}

Error with_ways_on(Services& services, const Error& error, const Release& refused,
                   const Machine& machine, const std::optional<std::string>& hub_name) {
    if (exit_status(error.code()) != exit_status(Errc::no_matching_build) ||
        !machine.has_framework()) {
        return error;
    }
    std::vector<Requirement> alternatives;
    try {
        alternatives = alternatives_to(services, refused, hub_name);
    } catch (const Error&) {
        return error;
    }
    Strings lines(alternatives.size());
    parallel_for(alternatives.size(), most_alternatives, [&](std::size_t index) {
        try {
            const Prospect prospect =
                find_prospect(services, alternatives[index], machine, hub_name);
            if (const Candidate* best = prospect.best()) {
                lines[index] = fmt::format(
                    "{}`{}` {}",
                    prospect.offer.release.repo == refused.repo ? "" : "the related kernel ",
                    prospect.offer.release.to_string(),
                    best->verdict() == Verdict::yes
                        ? fmt::format("fits, with {}", best->variant)
                        : fmt::format("may fit, but {}",
                                      best->judgement.texts(Verdict::unproven).front()));
            }
        } catch (const Error& problem) {
            services.reporter().detail(problem.message());
        }
    });
    std::erase(lines, "");
    return error.with_notes(lines);
}

}  // namespace khub
