#include "install/sources.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/hash.hpp"
#include "environment/python_environment.hpp"
#include "install/prospect.hpp"
#include "install/redirects.hpp"
#include "install/refusal.hpp"
#include "install/releases/yanks.hpp"
#include "store/local_builds.hpp"

namespace khub {
namespace {

/// Whether only a denial or a yank is in the way, so that "not cached" would mislead.
bool is_withheld(const Candidate& candidate) {
    const auto& reasons = candidate.judgement.reasons;
    return !candidate.usable() &&
           std::all_of(reasons.begin(), reasons.end(), [](const Reason& reason) {
               return reason.verdict != Verdict::no || reason.topic == offer_topic::denied ||
                      reason.topic == offer_topic::yanked;
           });
}

class Obtainer {
public:
    Obtainer(Services& services, const BuildChooser& chooser, const Machine& machine,
             Wanted& wanted)
        : services_(services),
          chooser_(chooser),
          machine_(machine),
          wanted_(wanted),
          store_(services.store(wanted.hub_name)) {}

    ChosenBuild from_pin(const Release& release) {
        // Yanks are asked for only in a run that uses the hub anyway: beside the build where that
        // is sure to be fetched, else after it.
        std::future<Advisories> fresh;
        const auto ask = [&] {
            if (!fresh.valid() && !services_.settings().offline()) {
                fresh = request_advisories(services_.hub(wanted_.hub_name), store_, release.repo);
            }
            return fresh.valid();
        };
        const PythonEnvironment* python = chooser_.linked_python();
        if (store_.variants_present(release.repo, release.commit).empty() &&
            (python == nullptr || !is_linked(*python, release))) {
            ask();
        }
        auto chosen = choose_from({.release = release});
        if (!chosen) {
            throw with_ways_to_move(no_build_error(release, candidates_, machine_), release);
        }
        if (chosen->fetched && ask()) {
            keep_advisories_if_given(store_, release.repo, std::move(fresh));
        }
        warn_if_yanked(*chosen);
        return std::move(*chosen);
    }

    ChosenBuild from_folder(const fs::path& folder) {
        const LocalBuilds local = require_local_builds(folder);
        Release all = local_release(local, folder);
        const RepoId& repo = all.repo;
        std::vector<Build>& builds = all.builds;
        // Each build is a release by itself, named by its content, so only those tried are hashed.
        std::vector<Candidate> ranked =
            rank_builds(builds, machine_, plugin_judge(services_.backends()));
        for (Candidate& candidate : ranked) {
            if (!candidate.usable()) {
                break;
            }
            const auto index =
                std::find_if(builds.begin(), builds.end(),
                             [&](const Build& one) { return one.variant == candidate.variant; }) -
                builds.begin();
            const LocalBuild& source = local.builds[index];
            Build& build = builds[index];
            build.files = describe_build_folder(source.folder);
            build.files_hash = files_hash(build.files);
            const Release release{repo,
                                  source.metadata ? source.metadata->version : std::nullopt,
                                  "local",
                                  git_blob_id(build.files_hash),
                                  {build}};
            if (auto chosen =
                    choose_from({.release = release}, {.fetch = {.local_folder = source.folder}})) {
                return std::move(*chosen);
            }
            candidate = candidates_.front();
        }
        throw no_build_error(all, ranked, machine_);
    }

    ChosenBuild from_requirement(const Requirement& requirement) {
        if (auto kept = without_hub(requirement)) {
            return std::move(*kept);
        }
        if (const auto moved = recall_redirect(store_, endpoint_that_counts(), requirement)) {
            if (auto kept = without_hub(*moved)) {
                add_unique(wanted_.names, requirement.repo.to_string());
                return std::move(*kept);
            }
        }
        if (services_.settings().offline()) {
            throw not_cached_error(services_, store_, requirement, machine_);
        }
        try {
            return from_hub(requirement);
        } catch (const Error& error) {
            throw with_cached_way_on(services_, error, store_, requirement, machine_);
        }
    }

private:
    /// A pin stops fitting as a rule because the framework was upgraded.
    static Error with_ways_to_move(const Error& error, const Release& pin) {
        if (error.code() != Errc::no_matching_build || !error.hint().ends_with("would fit")) {
            return error;
        }
        return error.with_note(error.hint())
            .with_hint(fmt::format("the lock pins this release; `khub update` takes the hub's "
                                   "newest, and `khub why {}` shows which version fits here",
                                   pin.repo.to_string()));
    }

    static bool is_linked(const PythonEnvironment& python, const Release& release) {
        const auto link = find_link(python, release.repo);
        return link && link->build.commit == release.commit;
    }

    [[nodiscard]] bool will_link(const RepoId& repo) const {
        const PythonEnvironment* python = chooser_.linked_python();
        return python != nullptr &&
               link_refusal(*python, {.build = {.repo = repo}, .direct = wanted_.direct}).empty();
    }

    [[nodiscard]] BuildUse use_for(const Release& release) const {
        if (wanted_.use) {
            return *wanted_.use;
        }
        if (const PythonEnvironment* python = chooser_.linked_python()) {
            return {BuildUse::Kind::environment, link_record_path(*python, release.repo)};
        }
        return direct_use(store_, release);
    }

    std::optional<ChosenBuild> choose_from(const Offer& offer, BuildChooser::Terms terms = {}) {
        terms.fetch.hub_name = wanted_.hub_name;
        terms.fetch.use = use_for(offer.release);
        candidates_ = rank_offer(services_, offer, machine_);
        auto chosen = chooser_.choose(offer, candidates_, std::move(terms));
        for (const Candidate& passed : candidates_) {
            const bool would_lead =
                chosen && !passed.usable() &&
                choose_by_name({passed.variant, chosen->build.variant}, machine_) == passed.variant;
            if (would_lead && !chosen->link) {
                services_.reporter().note(fmt::format("Passed over {} of `{}`: {}", passed.variant,
                                                      offer.release.to_string(),
                                                      passed.judgement.texts(Verdict::no).front()));
            }
        }
        return chosen;
    }

    void warn_if_yanked(const ChosenBuild& chosen) const {
        warn_of_known_yank(store_, chosen.release, chosen.build);
    }

    /// Offline, what any hub gave serves; else only what the chosen one did.
    [[nodiscard]] std::optional<std::string> endpoint_that_counts() const {
        const Settings& settings = services_.settings();
        return settings.offline() ? std::nullopt
                                  : std::optional(settings.hub(wanted_.hub_name).endpoint);
    }

    std::optional<ChosenBuild> without_hub(const Requirement& requirement) {
        if (auto kept = wanted_.may_keep ? from_link(requirement) : std::nullopt) {
            return kept;
        }
        const bool cache_serves =
            services_.settings().offline() ||
            (wanted_.may_keep && (wanted_.cache_satisfies || !will_link(requirement.repo)));
        return cache_serves ? from_cache(requirement) : std::nullopt;
    }

    std::optional<ChosenBuild> from_link(const Requirement& requirement) {
        const PythonEnvironment* python = chooser_.linked_python();
        const auto link =
            python != nullptr ? link_answering(*python, requirement.repo) : std::nullopt;
        const auto release =
            link && satisfies(link->build, requirement) ? release_of(*link) : std::nullopt;
        try {
            auto kept = release ? choose_from({.release = *release}) : std::nullopt;
            if (kept) {
                warn_if_yanked(*kept);
            }
            return kept;
        } catch (const Error& error) {
            // The cache lost the build, and this hub never had its commit.
            if (error.code() != Errc::not_found) {
                throw;
            }
            return std::nullopt;
        }
    }

    std::optional<ChosenBuild> from_cache(const Requirement& requirement) {
        const bool offline = services_.settings().offline().has_value();
        const std::vector<Offer> offers =
            cached_offers(store_, requirement, endpoint_that_counts());
        BuildChooser::Terms terms;
        std::optional<Error> refusal;
        for (const Offer& offer : offers) {
            if (auto chosen = choose_from(offer, terms)) {
                if (&offer != &offers.front() && !chosen->link) {
                    services_.reporter().warning(
                        fmt::format("took `{}`, because no build of `{}` in the cache fits{}",
                                    offer.release.to_string(), offers.front().release.to_string(),
                                    offline ? "" : "; `--upgrade` asks the hub"));
                }
                return chosen;
            }
            if (offline && !refusal &&
                std::any_of(candidates_.begin(), candidates_.end(), is_withheld)) {
                refusal = no_build_error(offer.release, candidates_, machine_);
            }
            terms.at_worst = Verdict::yes;
        }
        if (refusal) {
            throw Error(*refusal);
        }
        return std::nullopt;
    }

    ChosenBuild from_hub(const Requirement& requirement) {
        const Hub& hub = services_.hub(wanted_.hub_name);
        std::optional<BuildListing> listing;
        const auto list_early = [&](const Release& release, const std::string& variant) {
            if (!store_.find({release.repo, release.commit, variant})) {
                listing.emplace(hub, release, variant);
            }
        };
        ReleaseSearch search(services_, requirement, wanted_.hub_name,
                             {.only_for = &machine_, .on_likely = list_early});
        std::optional<Release> highest;
        std::vector<Candidate> refusals;
        while (const auto offer = search.next()) {
            auto chosen =
                choose_from(*offer, {.fetch = {.listing = listing ? &*listing : nullptr},
                                     .at_worst = highest ? Verdict::yes : Verdict::unproven});
            if (chosen) {
                keep_advisories(store_, offer->release.repo, offer->advisories);
                for (const RepoId& former : search.former_ids()) {
                    add_unique(wanted_.names, former.to_string());
                }
                if (!search.former_ids().empty()) {
                    remember_redirect(store_, hub.endpoint(), requirement, offer->release);
                }
                if (highest) {
                    services_.reporter().warning(fmt::format("took `{}`, because {}",
                                                             offer->release.to_string(),
                                                             reason_of(*highest, refusals)));
                }
                return std::move(*chosen);
            }
            if (!highest) {
                highest = offer->release;
                refusals = candidates_;
            }
        }
        add_metadata_reasons(*highest, refusals);
        throw with_ways_on(services_, no_build_error(*highest, refusals, machine_), *highest,
                           machine_, wanted_.hub_name);
    }

    [[nodiscard]] std::string reason_of(const Release& refused,
                                        const std::vector<Candidate>& refusals) const {
        const Error error = no_build_error(refused, refusals, machine_);
        return fmt::format("{} ({})", error.message(), join(error.notes(), "; "));
    }

    /// Builds that their names ruled out were not read, and may have a second obstacle.
    void add_metadata_reasons(const Release& release, std::vector<Candidate>& refusals) const {
        const Prospect full =
            find_prospect(services_, {.repo = release.repo, .revision = release.commit}, machine_,
                          wanted_.hub_name, true);
        for (Candidate& refusal : refusals) {
            for (const Candidate& read : full.candidates) {
                if (read.variant == refusal.variant) {
                    refusal.judgement.merge(read.judgement);
                }
            }
        }
    }

    Services& services_;
    const BuildChooser& chooser_;
    const Machine& machine_;
    Wanted& wanted_;
    const Store& store_;
    /// Of the offer that was tried last.
    std::vector<Candidate> candidates_;
};

}  // namespace

ChosenBuild obtain(Services& services, const BuildChooser& chooser, const Machine& machine,
                   Wanted& wanted) {
    Obtainer obtainer(services, chooser, machine, wanted);
    if (wanted.pinned != nullptr) {
        return obtainer.from_pin(*wanted.pinned);
    }
    return wanted.folder ? obtainer.from_folder(*wanted.folder)
                         : obtainer.from_requirement(*wanted.requirement);
}

bool has_ref(const Release& release) {
    return !is_commit_id(release.revision);
}

BuildUse direct_use(const Store& store, const Release& release) {
    return {BuildUse::Kind::direct,
            has_ref(release) ? store.ref_path(release.repo, release.revision) : fs::path()};
}

Release local_release(const LocalBuilds& local, const fs::path& folder) {
    const Metadata first = local.builds.front().metadata.value_or(Metadata());
    const std::string name = first.name.value_or(fs::canonical(folder).filename());
    Release release{RepoId::parse(fmt::format("{}/{}", local_owner, name)), first.version, "local"};
    for (const LocalBuild& one : local.builds) {
        release.builds.push_back(
            {.variant = one.variant, .needs = one.metadata ? one.metadata->needs : BuildNeeds()});
    }
    return release;
}

RepoId local_repo_id(const fs::path& folder) {
    return local_release(require_local_builds(folder), folder).repo;
}

}  // namespace khub
