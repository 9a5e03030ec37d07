#include "install/installer.hpp"

#include <algorithm>

#include "base/parallel.hpp"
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

/// Says where the `kernels` package, which goes by names alone, would have taken another build.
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
                      const Destination& destination, bool changed) {
    const PlannedBuild& build = choice.build();
    const Finding& found = *build.finding;
    const Machine& machine = destination.machine;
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
    if (!changed) {
        return;
    }
    if (destination.python != nullptr) {
        check_kernels_package(reporter, *destination.python, label, found.folder);
    }
    if (build.verdict() == Verdict::unproven) {
        Strings reasons = build.judgement.texts(Verdict::unproven);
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

/// Lets an offline run find the release again by what was asked for.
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
    const auto [kernels, choices] = gather_builds(services, planner, plan, installation);
    std::vector<InstalledKernel> installed;
    std::vector<KernelToLink> to_link;
    for (const KernelToLink& kernel : kernels) {
        installed.push_back({kernel.link, false, services.was_fetched(key_of(kernel.link.build))});
        if (!installation.linked_elsewhere.contains(kernel.link.build.repo)) {
            to_link.push_back(kernel);
        }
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
        auto next = linked.begin();
        for (InstalledKernel& kernel : installed) {
            if (!installation.linked_elsewhere.contains(kernel.link.build.repo)) {
                next->changed |= kernel.changed;
                kernel = std::move(*next++);
            }
        }
    }
    Strings python_depends;
    for (std::size_t at = 0; at < choices.size(); ++at) {
        const Choice& choice = *choices[at];
        report_installed(services.reporter(), planner.source(choice.source).store(), choice,
                         destination, installed[at].changed);
        for (const std::string& name : choice.build().finding->build.needs.python_depends) {
            add_unique(python_depends, name);
        }
    }
    if (const std::string reason = options.no_link_reason(destination);
        !reason.empty() && !options.no_link &&
        (any_fetched || installation.owner == plain_install)) {
        const bool is_one_of_several = plan.machines.size() > 1;
        services.reporter().note(fmt::format(
            "Linked nothing{}: {}",
            is_one_of_several ? " for " + destination.machine.to_string() : "", reason));
    }
    if (destination.python != nullptr) {
        provide_python_packages(services, *destination.python, python_depends, options.with_deps);
    }
    return installed;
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
    const Plan plan = planning.plan();
    for (const Answer& answer : plan.answers) {
        if (answer.refused) {
            throw with_why_hint(planning.explain(plan, answer), plan, answer);
        }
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
