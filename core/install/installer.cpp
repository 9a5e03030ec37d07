#include "install/installer.hpp"

#include <algorithm>

#include "base/parallel.hpp"
#include "check/declared_packages.hpp"
#include "environment/alias.hpp"
#include "install/python_depends.hpp"
#include "install/spec_planner.hpp"
#include "select/refusal.hpp"
#include "source/kept_facts.hpp"

namespace khub {
namespace {

constexpr std::size_t refs_at_once = 16;

LinkedBuild linked_build(const Plan& plan, const Choice& choice) {
    const Finding& found = *choice.build().finding;
    const Release& release = found.release;
    LinkedBuild build{
        release.repo,        release.version, release.revision,         release.commit,
        found.build.variant, found.folder,    found.examination.preload};
    for (const std::size_t dependency : choice.build().dependencies) {
        build.depends.push_back(
            {found.build.needs.kernel_depends[build.depends.size()].repo.to_string(),
             plan.choices[dependency].build().finding->folder});
    }
    return build;
}

/// Notes each unusable build that the `kernels` package, which looks only at names, would prefer.
void report_passed_over(Reporter& reporter, const Choice& choice, const Machine& machine) {
    for (const PlannedBuild& passed : choice.builds) {
        if (!passed.usable() &&
            choose_by_name({passed.variant, choice.build().variant}, machine) == passed.variant) {
            reporter.note(fmt::format("Passed over {} of `{}`: {}", passed.variant,
                                      choice.release().to_string(),
                                      passed.judgement.texts(Verdict::no).front()));
        }
    }
}

void report_installed(Reporter& reporter, const Store& store, const Choice& choice,
                      const Machine& machine, const PythonEnvironment* python,
                      const InstalledKernel& installed) {
    const PlannedBuild& build = choice.build();
    const Finding& found = *build.finding;
    const std::string label = found.release.to_string();
    if (!found.link) {
        report_passed_over(reporter, choice, machine);
    }
    if (choice.listing->is_pin) {
        warn_of_known_yank(store, found.release, found.build);
    }
    if (!build.unfit_devices.empty()) {
        reporter.warning(fmt::format("`{}` does not run on every device:\n  {}", label,
                                     join(build.unfit_devices, "\n  ")));
    }
    if (!installed.changed) {
        return;
    }
    if (python != nullptr) {
        check_kernels_package(reporter, *python, label, found.folder);
    }
    // Missing `python-depends` get one warning for all kernels.
    Judgement judgement = installed.link.judgement;
    std::erase_if(judgement.reasons,
                  [](const Reason& reason) { return reason.topic == declared_package_topic; });
    if (judgement.verdict() == Verdict::unproven) {
        Strings reasons = judgement.texts(Verdict::unproven);
        if (!machine.no_device_reason.empty()) {
            reasons.push_back(machine.no_device_reason);
        }
        reporter.warning(fmt::format("`{}` is unproven here:\n  {}", label, join(reasons, "\n  ")));
    }
    if (!build.assumptions.empty()) {
        reporter.note(fmt::format("Assumed for `{}`: {}", label, join(build.assumptions, "; ")));
    }
    const auto theirs =
        choose_by_name(store.variants_present(found.release.repo, found.release.commit), machine);
    if (theirs && *theirs != build.variant) {
        reporter.warning(
            fmt::format("offline, the `kernels` package would load {} of `{}`, which is also in "
                        "the cache, and not {}; a link or `khub run` loads the right one",
                        *theirs, label, build.variant));
    }
}

/// Records the ref and any redirect, so that an offline run can resolve the same request.
void keep_in_store(const Source& source, const Choice& choice) {
    const Finding& found = *choice.build().finding;
    const Release& release = found.release;
    const Store& store = source.store();
    if (source.is_remote() && !choice.asked_as.empty()) {
        keep_redirect(store, source.endpoint(), choice.asked, release);
    }
    if (has_ref(release) && is_folder(found.folder) &&
        !store.set_ref(release.repo, release.revision, release.commit)) {
        store.reporter().detail(fmt::format("the cache is read-only, so `refs/{}` of `{}` stays",
                                            release.revision, release.repo.to_string()));
    }
}

void warn_of_lower_version(Services& services, const Plan& plan, const Answer& answer,
                           bool is_from_hub) {
    const Choice& taken = plan.outcome(answer);
    const auto higher = std::ranges::find(
        answer.rejected, taken.source, [&plan](std::size_t at) { return plan.choices[at].source; });
    if (higher == answer.rejected.end() || (!is_from_hub && taken.build().finding->link)) {
        return;
    }
    const Choice& refused = plan.choices[*higher];
    const Error error = refusal_error(plan, refused);
    services.reporter().warning(fmt::format(
        "took `{}`, because {}", taken.release().to_string(),
        is_from_hub
            ? error.notes().empty()
                  ? error.message()
                  : fmt::format("{} ({})", error.message(), join(error.notes(), "; "))
            : fmt::format("no build of `{}` in the cache fits{}", refused.release().to_string(),
                          services.settings().offline() ? "" : "; `--upgrade` asks the hub")));
}

void refuse_two_versions(const Plan& plan) {
    std::map<RepoId, const Release*> seen;
    for (const Answer& answer : plan.answers) {
        const Release& release = plan.outcome(answer).build().finding->release;
        const Release* other = seen.emplace(release.repo, &release).first->second;
        if (other->commit != release.commit) {
            throw Error(Errc::usage,
                        fmt::format("`{}` and `{}` cannot both be imported by one name",
                                    other->to_string(), release.to_string()))
                .with_hint("install one of them, or both with `--no-link`");
        }
    }
}

/// The plan's builds, each once, with what their links should say.
struct BuildsToInstall {
    std::vector<KernelToLink> kernels;
    std::vector<const Choice*> choices;
};

BuildsToInstall gather_builds(Services& services, const Planner& planner, const Plan& plan,
                              const Installation& installation) {
    std::vector<DirectKernel> wanted = installation.kernels;
    std::vector<std::size_t> roots;
    std::ranges::transform(wanted, std::back_inserter(roots), &DirectKernel::choice);
    for (const std::size_t reached : plan.with_dependencies(roots)) {
        wanted.push_back({reached});
    }
    BuildsToInstall all;
    std::map<BuildKey, std::size_t> places;
    for (std::size_t index = 0; index < wanted.size(); ++index) {
        const DirectKernel& one = wanted[index];
        const Choice& choice = plan.choices[one.choice];
        const Finding& found = *choice.build().finding;
        const auto [place, is_new] = places.try_emplace(
            {found.release.repo, found.release.commit, found.build.variant}, all.kernels.size());
        if (is_new) {
            Link link = describe_as_link(plan, one.choice);
            link.direct = index < roots.size();
            link.install_arguments = one.install_arguments;
            if (const auto& hub = services.flags().hub; hub && one.install_arguments.empty()) {
                link.install_arguments = {found.release.to_string(), "--hub", *hub};
            }
            const Store& store = planner.source(choice.source).store();
            all.kernels.push_back({std::move(link), found.link, false,
                                   installation.use.value_or(direct_use(store, found.release))});
            all.choices.push_back(&choice);
        }
        KernelToLink& kernel = all.kernels[place->second];
        kernel.alias |= one.alias;
        for (const std::string& name : one.names) {
            add_unique(kernel.link.names, name);
        }
        for (const RepoId& former :
             choice.listing->is_pin ? std::vector<RepoId>() : choice.asked_as) {
            add_unique(kernel.link.names, former.to_string());
        }
    }
    return all;
}

/// Finds namespace clashes among the new builds. So far each was checked only against existing
/// links.
void judge_beside_each_other(BuildsToInstall& all) {
    std::map<std::string, std::size_t> first_takers;
    const auto judge = [&all](std::size_t one, std::size_t other) {
        const Finding& own = *all.choices[one]->build().finding;
        const Finding& rival = *all.choices[other]->build().finding;
        if (!own.release.repo.same_as(rival.release.repo) && !own.link_is_current) {
            all.kernels[one].link.judgement.merge(own.examination.namespaces.judge_beside(
                rival.examination.namespaces, rival.release.to_string()));
        }
    };
    for (std::size_t at = 0; at < all.choices.size(); ++at) {
        for (const std::string& name :
             all.choices[at]->build().finding->examination.namespaces.names) {
            const std::size_t first = first_takers.try_emplace(name, at).first->second;
            judge(at, first);
            judge(first, at);
        }
    }
}

Strings python_depends_of(const std::vector<const Choice*>& choices) {
    Strings names;
    for (const Choice* choice : choices) {
        for (const std::string& name : choice->build().finding->build.needs.python_depends) {
            add_unique(names, name);
        }
    }
    return names;
}

}  // namespace

Link describe_as_link(const Plan& plan, std::size_t choice) {
    const PlannedBuild& build = plan.choices[choice].build();
    Link link{.build = linked_build(plan, plan.choices[choice]),
              .judgement = build.judgement,
              .fingerprint = build.finding->fingerprint,
              .stamps = build.finding->examination.stamps,
              .details = link_details(*build.finding)};
    std::set<BuildKey> seen{key_of(link.build)};
    for (const std::size_t reached : plan.with_dependencies(build.dependencies)) {
        if (LinkedBuild other = linked_build(plan, plan.choices[reached]);
            seen.insert(key_of(other)).second) {
            link.dependencies.push_back(std::move(other));
        }
    }
    return link;
}

std::vector<InstalledKernel> apply_plan(Services& services, const Planner& planner,
                                        const Plan& plan, const Installation& installation) {
    const Destination& destination = installation.destination;
    const InstallOptions& options = installation.options;
    BuildsToInstall gathered = gather_builds(services, planner, plan, installation);
    judge_beside_each_other(gathered);
    const auto& [kernels, choices] = gathered;
    std::vector<InstalledKernel> installed;
    std::vector<KernelToLink> to_link;
    std::vector<std::size_t> linked_places;
    // Kernels of two backends may need two builds of one release, and the first gets the link.
    std::set<std::pair<RepoId, std::string>> releases;
    for (const KernelToLink& kernel : kernels) {
        const LinkedBuild& build = kernel.link.build;
        if (!installation.linked_elsewhere.contains(build.repo) &&
            releases.emplace(build.repo, build.commit).second) {
            to_link.push_back(kernel);
            linked_places.push_back(installed.size());
        }
        installed.push_back({kernel.link, false, services.was_fetched(key_of(build))});
    }
    const bool any_fetched = std::ranges::any_of(installed, &InstalledKernel::changed);
    parallel_for(choices.size(), any_fetched ? refs_at_once : 1,
                 [&, &all = choices](std::size_t at) {
                     keep_in_store(planner.source(all[at]->source), *all[at]);
                 });

    if (const PythonEnvironment* python = options.linked_python(destination)) {
        const auto mode = options.link_mode_asked_for();
        const auto catalog = [&services]() -> const Catalog& { return services.catalog(); };
        auto linked =
            link_kernels(*python, to_link,
                         {installation.owner,
                          mode ? std::optional(parse_link_mode(*mode)) : std::nullopt, catalog},
                         services.reporter());
        for (std::size_t at = 0; at < linked.size(); ++at) {
            linked[at].changed |= installed[linked_places[at]].changed;
            installed[linked_places[at]] = std::move(linked[at]);
        }
    }
    for (std::size_t at = 0; at < choices.size(); ++at) {
        const Choice& choice = *choices[at];
        report_installed(services.reporter(), planner.source(choice.source).store(), choice,
                         plan.machines[choice.machine], destination.python, installed[at]);
    }
    const std::string for_whom = services.settings().options().targets.size() > 1
                                     ? " for " + destination.machine.to_string()
                                     : "";
    if (const std::string reason = options.no_link_reason(destination);
        !reason.empty() && !options.no_link &&
        (any_fetched || installation.owner == plain_install)) {
        services.reporter().note(fmt::format("Linked nothing{}: {}", for_whom, reason));
    }
    if (destination.python == nullptr && any_fetched && !options.no_link_check) {
        services.reporter().note(fmt::format(
            "Imports and library symbols were not checked{}: that needs an environment", for_whom));
    }
    if (destination.python != nullptr && !options.with_deps) {
        Strings names = python_depends_of(choices);
        for (const KernelToLink& kernel : to_link) {
            if (kernel.alias && options.linked_python(destination) != nullptr) {
                add_depends_of_alias(names, services, kernel.link.build.repo);
            }
        }
        provide_python_packages(services, *destination.python, names, false);
    }
    return installed;
}

bool add_python_depends(Services& services, Planner& planner, const Plan& plan,
                        std::span<const Destination> destinations,
                        const std::function<bool(std::size_t)>& is_aliased) {
    std::vector<std::size_t> roots;
    for (const Answer& answer : plan.answers) {
        roots.push_back(answer.taken.front());
    }
    std::vector<const Choice*> choices;
    const PythonEnvironment* python = nullptr;
    for (const std::size_t reached : plan.with_dependencies(roots)) {
        const Choice& choice = plan.choices[reached];
        if (destinations[choice.machine].python != nullptr) {
            python = destinations[choice.machine].python;
            choices.push_back(&choice);
        }
    }
    Strings names = python_depends_of(choices);
    for (std::size_t at = 0; at < roots.size(); ++at) {
        const Choice& choice = plan.choices[roots[at]];
        if (is_aliased(at) && destinations[choice.machine].python != nullptr) {
            add_depends_of_alias(names, services, choice.release().repo);
        }
    }
    const bool added = python != nullptr && provide_python_packages(services, *python, names, true);
    if (added) {
        planner.forget_findings();
    }
    return added;
}

std::vector<InstalledKernel> install_specs(Services& services, const std::vector<Spec>& specs,
                                           Destination destination,
                                           const SpecInstallOptions& options) {
    destination.effort = Effort::fetch;
    options.common.require_usable(options.common.no_link_reason(destination));
    SpecPlanner planning(services, destination, options.common, !options.upgrade);
    for (const Spec& spec : specs) {
        planning.want(spec);
        if (options.alias) {
            require_stand_in(services.catalog(),
                             planning.planner.request.kernels.back().requirement.repo);
        }
    }
    const auto plan_all = [&planning] {
        Plan plan = planning.plan();
        for (const Answer& answer : plan.answers) {
            if (answer.refused) {
                throw with_why_hint(planning.explain(plan, answer), plan, answer);
            }
        }
        return plan;
    };
    Plan plan = plan_all();
    if (options.common.with_deps &&
        add_python_depends(services, planning.planner, plan, {&destination, 1},
                           [&options](std::size_t) { return options.alias; })) {
        plan = plan_all();
    }
    if (options.common.linked_python(destination) != nullptr) {
        refuse_two_versions(plan);
    }
    Installation installation{destination, options.common, {}, std::string(plain_install)};
    for (const Spec& spec : specs) {
        const Answer& answer = plan.answers[installation.kernels.size()];
        warn_of_lower_version(services, plan, answer,
                              planning.planner.source(plan.outcome(answer).source).is_remote());
        DirectKernel& kernel = installation.kernels.emplace_back(
            DirectKernel{.choice = answer.taken.front(), .alias = options.alias});
        if (spec.is_folder) {
            kernel.install_arguments = {fs::absolute(spec.name).lexically_normal()};
        } else if (!contains(spec.name, "/")) {
            kernel.names = {to_lower(spec.name)};
        }
    }
    return apply_plan(services, planning.planner, plan, installation);
}

}  // namespace khub
