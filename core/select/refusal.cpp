#include "select/refusal.hpp"

#include <algorithm>

#include "trust/policy.hpp"

namespace khub {
namespace {

/// A kind of refusal for a build that would otherwise have been taken.
struct Veto {
    /// The build must be refused for no topic outside this list. Unless `any_topic` is set, it must
    /// also be refused for the first topic.
    Strings topics;
    Errc code;
    std::string_view headline;
    std::string_view hint;
    bool any_topic = false;
};

std::vector<Veto> all_vetoes() {
    return {
        {{veto_topic::denied},
         Errc::untrusted,
         "is denied",
         "see `deny` under `[trust]` in the project or the config"},
        {{"label", "arch", "driver"},
         Errc::integrity,
         "is not what its name or metadata says",
         "tell its publisher; `khub check` finds this before a release"},
        {{veto_topic::defect},
         Errc::integrity,
         "has metadata that cannot be used",
         "upgrade khub if the metadata is for a newer one; otherwise tell its publisher"},
        {{"library", "symbol", "symbol-version", "binary"},
         Errc::link_check,
         "would fail at import",
         "install what is missing, or the Torch that it was built for; `--no-link-check` installs "
         "it anyway",
         true},
        {{"import", "syntax", "package", "tls", "stack", "cpu-level", "noexec", "library", "symbol",
          "symbol-version", "binary"},
         Errc::link_check,
         "would fail at import",
         "`--no-link-check` installs it anyway",
         true},
        {{veto_topic::yanked},
         Errc::no_matching_build,
         "was withdrawn",
         "install the last good build, if one is named above; `khub info` lists the other "
         "versions"},
    };
}

std::optional<Error> vetoed(const Choice& choice, const Veto& veto) {
    constexpr std::size_t most_reasons = 6;
    Strings notes;
    for (const PlannedBuild& build : choice.builds) {
        if (build.is_refused_only_for(veto.topics) &&
            (veto.any_topic || build.is_refused_for(veto.topics.front()))) {
            for (const std::string& text : build.judgement.texts(Verdict::no)) {
                notes.push_back(fmt::format("{}: {}", build.variant, text));
            }
        }
    }
    if (notes.empty()) {
        return std::nullopt;
    }
    if (const std::size_t count = notes.size(); count > most_reasons) {
        notes.resize(most_reasons);
        notes.push_back(fmt::format("and {} more", count - most_reasons));
    }
    return Error(veto.code, fmt::format("the build of `{}` for this target {}",
                                        choice.release().to_string(), veto.headline))
        .with_notes(notes)
        .with_hint(std::string(veto.hint));
}

/// A hint for when all builds are for other backends; empty otherwise.
std::string backend_hint(const Choice& choice, const Machine& machine) {
    Strings offered;
    for (const PlannedBuild& build : choice.builds) {
        if (!build.name) {
            continue;
        }
        if (build.name->backend.empty() || is_for_backend(*build.name, machine.kind)) {
            return "";
        }
        add_unique(offered, build.name->backend);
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

Error nothing_to_lock_error(const Choice& choice) {
    const std::string label = choice.release().to_string();
    if (choice.builds.empty()) {
        return {Errc::no_matching_build, fmt::format("`{}` has no builds", label)};
    }
    const PlannedBuild& first = choice.builds.front();
    if (first.is_refused_only_for({veto_topic::denied, veto_topic::dependency})) {
        return denial_error(choice.release().repo, choice.release().commit, first.variant,
                            first.judgement.texts(Verdict::no).front());
    }
    return {Errc::no_matching_build, fmt::format("`{}` has no usable build: {}", label,
                                                 first.judgement.texts(Verdict::no).front())};
}

Error no_build_error(const Choice& choice, std::span<const Machine> machines) {
    for (const PlannedBuild& build : choice.builds) {
        if (build.is_refused_for(veto_topic::trust)) {
            return *build.finding->refusal;
        }
    }
    if (choice.machine == any_machine) {
        return nothing_to_lock_error(choice);
    }
    for (const Veto& veto : all_vetoes()) {
        if (const auto error = vetoed(choice, veto)) {
            return *error;
        }
    }
    const Machine& machine = machines[choice.machine];
    const Obstacles obstacles = summarize_obstacles(choice.candidates(), machine);
    const Error error = Error(Errc::no_matching_build,
                              fmt::format("`{}` has no build for {}", choice.release().to_string(),
                                          machine.to_string()))
                            .with_notes(obstacles.lines);
    if (!machine.has_framework()) {
        return error.with_hint(
            "install Torch or `apache-tvm-ffi` first, or describe the machine with `--target`, as "
            "in `--target cpu,torch=2.13`");
    }
    if (obstacles.nearest.empty()) {
        return error.with_hint(backend_hint(choice, machine));
    }
    if (!choice.listing->is_binding) {
        return error.with_hint(obstacles.nearest);
    }
    // A locked build usually stops fitting because Torch was upgraded.
    return error.with_note(obstacles.nearest)
        .with_hint(fmt::format("the lock pins this release; `khub update` takes the hub's "
                               "newest, and `khub why {}` shows which version fits here",
                               choice.release().repo.to_string()));
}

Error own_error(const Choice& choice, std::span<const Machine> machines) {
    switch (choice.refusal) {
        case Refusal::publisher:
            return untrusted_publisher(choice.listing->repo);
        case Refusal::failure:
            return choice.failure.value();
        case Refusal::not_offered:
            return {Errc::not_found,
                    fmt::format("`{}` is not installed", choice.asked.to_string())};
        default:
            return no_build_error(choice, machines);
    }
}

}  // namespace

Error refusal_error(const Plan& plan, const Choice& choice) {
    const Choice& culprit = plan.culprit_of(choice);
    const Error error = own_error(culprit, plan.machines);
    return culprit.needed_by.empty() ? error : error.with_note("needed by " + culprit.needed_by);
}

Error with_why_hint(const Error& error, const Plan& plan, const Answer& answer) {
    const Choice& culprit = plan.culprit_of(plan.outcome(answer));
    return error.hint().empty() && culprit.refusal == Refusal::no_build
               ? error.with_hint(
                     fmt::format("`khub why {}` judges every build", culprit.release().to_string()))
               : error;
}

Obstacles refusal_lines(const Plan& plan, const Choice& choice) {
    const Choice& culprit = plan.culprit_of(choice);
    Obstacles obstacles =
        culprit.refusal == Refusal::no_build && culprit.machine != any_machine
            ? summarize_obstacles(culprit.candidates(), plan.machines[culprit.machine])
            : Obstacles{{own_error(culprit, plan.machines).message()}};
    for (std::string& line : obstacles.lines) {
        if (&culprit != &choice) {
            line.insert(0, fmt::format("its dependency `{}`: ", culprit.known
                                                                    ? culprit.release().to_string()
                                                                    : culprit.asked.to_string()));
        }
    }
    return obstacles;
}

Strings reasons_for(const Plan& plan, const Choice& choice) {
    if (!choice.chosen) {
        return refusal_lines(plan, choice).lines;
    }
    Strings reasons = choice.build().judgement.texts(Verdict::unproven);
    for (const std::size_t index : plan.with_dependencies(choice.build().dependencies)) {
        const Choice& other = plan.choices[index];
        for (const std::string& text : other.build().judgement.texts(Verdict::unproven)) {
            if (other.known != choice.known) {
                add_unique(reasons, fmt::format("its dependency `{}`: {}",
                                                other.release().to_string(), text));
            }
        }
    }
    return reasons;
}

bool is_distrusted(const Choice& choice) {
    return choice.refusal == Refusal::publisher ||
           std::ranges::any_of(choice.builds, [](const PlannedBuild& build) {
               return build.is_refused_only_for({veto_topic::denied, veto_topic::trust});
           });
}

bool is_withheld(const Choice& choice) {
    return is_distrusted(choice) ||
           std::ranges::any_of(choice.builds, [](const PlannedBuild& build) {
               return build.is_refused_only_for({veto_topic::denied, veto_topic::yanked});
           });
}

std::string describe_unmet(const Plan& plan, std::span<const Machine> machines,
                           const Requirement& dependency, std::size_t index) {
    return fmt::format("it needs `{}`, but {}", dependency.to_string(),
                       own_error(plan.culprit_of(plan.choices[index]), machines).message());
}

std::string chain_through(const Choice& choice) {
    return fmt::format("`{}`{}{}", choice.release().to_string(),
                       choice.needed_by.empty() ? "" : ", for ", choice.needed_by);
}

Error no_version_error(const Listing& listing, const Requirement& requirement) {
    const std::string id = listing.repo.to_string();
    const std::vector<int>& versions = listing.versions.value();
    return Error(Errc::not_found,
                 fmt::format("`{}` has no version {}", id, requirement.versions.to_string()))
        .with_note(versions.empty() ? "it has no versions"
                                    : fmt::format("its versions are {}", fmt::join(versions, ", ")))
        .with_hint(fmt::format("try `{}@{}`", id,
                               versions.empty() ? "rev:main" : std::to_string(versions.front())));
}

Error redirect_loop_error(const std::vector<RepoId>& chain) {
    Strings ids;
    for (const RepoId& id : chain) {
        add_unique(ids, id.to_string());
    }
    return Error(Errc::not_found, fmt::format("`{}` redirects in a loop, or more than {} times",
                                              ids.front(), max_kernel_redirects))
        .with_note("through " + join(ids, ", "));
}

}  // namespace khub
