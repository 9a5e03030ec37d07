#include "install/spec_planner.hpp"

#include "base/parallel.hpp"
#include "catalog/catalog.hpp"
#include "select/refusal.hpp"
#include "source/hub_source.hpp"
#include "source/verification.hpp"

namespace khub {
namespace {

constexpr std::size_t most_alternatives = 8;

/// Plans one requirement without downloading any build.
Plan look_at(Services& services, Destination destination, const Requirement& requirement) {
    destination.effort = Effort::read;
    SpecPlanner looking(services, std::move(destination));
    looking.want(requirement);
    looking.planner.request.checks_publishers = false;
    return looking.planner.plan();
}

}  // namespace

Requirement requirement_of(Services& services, const Spec& spec) {
    if (spec.is_folder) {
        throw Error(
            Errc::usage,
            fmt::format("`{}` is a folder, but a kernel on a hub is needed here", spec.name));
    }
    // Load the catalog only for a bare name, because loading it would slow down a no-op run.
    const RepoId repo = contains(spec.name, "/") ? RepoId::parse(spec.name)
                                                 : services.catalog().resolve_name(spec.name);
    return {repo, spec.versions, spec.revision};
}

void show_alias_note(Services& services, const Spec& spec) {
    const Alias* alias =
        contains(spec.name, "/") ? nullptr : services.catalog().find_alias(spec.name);
    if (alias != nullptr && !alias->note.empty()) {
        services.reporter().note(
            fmt::format("`{}` is `{}`; {}", alias->name, alias->repo.to_string(), alias->note));
    }
}

SpecPlanner::SpecPlanner(Services& services, Destination destination, const InstallOptions& options,
                         bool may_keep)
    : planner(make_planner(services, {destination}, {options})),
      services_(services),
      destination_(std::move(destination)),
      linked_(options.linked_python(destination_)) {
    const bool offline = services.settings().offline().has_value();
    const std::shared_ptr<HubSource> hub = services.hub_source();
    // Offline, cached builds from any hub are accepted; online, only those from the chosen hub.
    const auto only_from = offline ? std::nullopt : std::optional(hub->endpoint());
    cache_ = std::make_shared<CacheSource>(hub->store(), hub.get(), only_from, offline);
    if (may_keep && linked_ != nullptr) {
        for_links_ = with_cache_ = {planner.add(
            std::make_shared<LinkSource>(*linked_, hub->store(), hub.get(), only_from))};
    }
    if (offline || may_keep) {
        with_cache_.push_back(planner.add(cache_));
    }
    if (offline || linked_ == nullptr) {
        for_links_ = with_cache_;
    }
    if (!offline) {
        with_cache_.push_back(planner.add(hub));
        for_links_.push_back(hub->id());
    }
    // The dependencies of an installed kernel may come from the cache, so that no hub is needed
    // even if a dependency has no link of its own.
    for (const SourceId& source : with_cache_) {
        planner.request.dependency_sources[source] = source == hub->id() ? for_links_ : with_cache_;
    }
}

void SpecPlanner::want(const Spec& spec) {
    if (!spec.is_folder) {
        show_alias_note(services_, spec);
        return want(requirement_of(services_, spec));
    }
    const auto folder = std::make_shared<FolderSource>(spec.name, services_.store());
    planner.request.kernels.push_back({folder->requirement(), {planner.add(folder)}});
    planner.request.dependency_sources[folder->id()] = for_links_;
}

void SpecPlanner::want(const Requirement& requirement) {
    const bool will_link =
        linked_ != nullptr && link_refusal(*linked_, {.build = {.repo = requirement.repo}}).empty();
    planner.request.kernels.push_back({requirement, will_link ? for_links_ : with_cache_});
}

Plan SpecPlanner::plan() {
    try {
        return planner.plan();
    } catch (const Error& error) {
        error.rethrow_unless(Errc::network);
        GlobalOptions flags = services_.flags();
        flags.offline = true;
        Reporter silent;
        Services offline(flags, silent);
        Strings cached;
        for (const WantedKernel& wanted : planner.request.kernels) {
            const Plan plan = look_at(offline, destination_, wanted.requirement);
            const Choice& choice = plan.outcome(plan.answers.front());
            if (choice.refusal != Refusal::none ||
                !offline.store().find_intact(
                    {choice.release().repo, choice.release().commit, choice.build().variant})) {
                throw error;
            }
            cached.push_back(fmt::format("`{}`", choice.release().to_string()));
        }
        throw error.with_hint(
            fmt::format("`--offline` takes {} from the cache", join(cached, ", ")));
    }
}

Error SpecPlanner::explain(const Plan& plan, const Answer& answer) {
    const Choice& refused = plan.outcome(answer);
    const Choice& culprit = plan.culprit_of(refused);
    const bool is_from_hub = culprit.source == services_.hub_source()->id();
    if (culprit.refusal == Refusal::not_offered ||
        (services_.settings().offline() && culprit.refusal == Refusal::no_build &&
         !culprit.release().commit.empty() && !is_withheld(culprit))) {
        return not_cached_error(plan, culprit);
    }
    if (is_from_hub && culprit.refusal == Refusal::no_build &&
        planner.request.detail < Detail::metadata) {
        // The metadata of builds ruled out by name was not read, and may show a second obstacle.
        planner.request.detail = Detail::metadata;
        const Plan fuller = planner.plan();
        const Answer& again =
            fuller.answers[static_cast<std::size_t>(&answer - plan.answers.data())];
        if (again.refused) {
            return explain(fuller, again);
        }
    }
    const Error error = refusal_error(plan, refused);
    const bool is_about_fit = culprit.refusal == Refusal::no_build &&
                              exit_status(error.code()) == exit_status(Errc::no_matching_build);
    return is_from_hub && is_about_fit && destination_.machine.has_framework()
               ? error.with_notes(alternatives_to(culprit))
               : error;
}

Error SpecPlanner::not_cached_error(const Plan& plan, const Choice& choice) const {
    Strings notes;
    for (const Choice& other : plan.choices) {
        if (other.source == cache_->id() && other.asked == choice.asked &&
            other.refusal == Refusal::no_build) {
            for (const std::string& line : refusal_lines(plan, other).lines) {
                notes.push_back(
                    fmt::format("of `{}` there, {}", other.release().to_string(), line));
            }
        }
    }
    if (!choice.needed_by.empty()) {
        notes.push_back("needed by " + choice.needed_by);
    }
    const std::string asked = fmt::format("`{}`", choice.asked.to_string());
    if (cache_->has_unverified(choice.asked)) {
        return unverified_offline_error(asked).with_notes(notes);
    }
    return Error(Errc::offline,
                 fmt::format("the cache has no build of {} for {}, and khub is offline ({})", asked,
                             destination_.machine.to_string(),
                             services_.settings().offline().value_or("")))
        .with_notes(notes)
        .with_hint(
            "run this once with a hub in reach, or bring the build with `khub bundle import`");
}

Strings SpecPlanner::alternatives_to(const Choice& refused) const {
    const RepoId& repo = refused.release().repo;
    std::vector<Requirement> alternatives;
    for (const int version : refused.listing->versions.value_or(std::vector<int>())) {
        if (version != refused.release().version && alternatives.size() < most_alternatives) {
            alternatives.push_back({repo, VersionRange::exactly(version)});
        }
    }
    for (const RepoId& related : services_.catalog().related_to(repo)) {
        alternatives.push_back({related});
    }
    Strings lines(alternatives.size());
    parallel_for(alternatives.size(), most_alternatives, [&](std::size_t index) {
        try {
            const Plan plan = look_at(services_, destination_, alternatives[index]);
            const Choice& choice = plan.outcome(plan.answers.front());
            if (choice.refusal != Refusal::none) {
                return;
            }
            const Strings doubts = choice.build().judgement.texts(Verdict::unproven);
            lines[index] =
                fmt::format("{}`{}` {}", choice.release().repo == repo ? "" : "the related kernel ",
                            choice.release().to_string(),
                            doubts.empty() ? "fits, with " + choice.build().variant
                                           : "may fit, but " + doubts.front());
        } catch (const Error& problem) {
            services_.reporter().detail(problem.message());
        }
    });
    std::erase(lines, "");
    for (const auto& [name, makers] : services_.catalog().wheels()) {
        if (contains(makers.kernels, repo.to_string())) {
            lines.push_back(fmt::format(
                "its makers' own wheel does the same job, and may fit: try `khub pick {}`", name));
        }
    }
    return lines;
}

Choice newest_release(Services& services, const Requirement& requirement, bool checks_publisher) {
    Planner planner = make_planner(services, {});
    const std::shared_ptr<HubSource> hub = services.hub_source();
    WantedKernel wanted{requirement, {}, {any_machine}, false};
    if (services.settings().offline()) {
        const auto cache = std::make_shared<CacheSource>(hub->store(), nullptr, std::nullopt, true);
        if (const Listing cached = cache->list(requirement, Detail::everything);
            !cached.releases.empty() || cached.redirect) {
            wanted.sources = {planner.add(cache)};
        }
    }
    if (wanted.sources.empty()) {
        wanted.sources = {planner.add(hub)};
    }
    planner.request.kernels = {wanted};
    planner.request.depth = PlanRequest::Depth::releases;
    planner.request.detail = Detail::everything;
    planner.request.checks_publishers = checks_publisher;
    const Plan plan = planner.plan();
    const Choice& choice = plan.outcome(plan.answers.front());
    if (!choice.known) {
        throw refusal_error(plan, choice);
    }
    return choice;
}

}  // namespace khub
