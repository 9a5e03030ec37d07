#include "select/ranking.hpp"

#include <algorithm>
#include <cstdlib>
#include <set>
#include <tuple>

#include "backend/backends.hpp"
#include "target/predicate.hpp"

namespace khub {
namespace {

/// A sort key that gives the `kernels` package's order of preference; smaller is better.
std::array<int, 9> preference(const VariantName& name) {
    const int suits_all = name.backend.empty() ? 1 : 0;
    if (!name.is_compiled()) {
        return {name.framework == Framework::sdk ? 5 : 4, suits_all};
    }
    const bool stable = name.framework == Framework::torch_stable_abi;
    const int family = stable                                 ? 0
                       : name.framework == Framework::torch   ? 1
                       : name.framework == Framework::tvm_ffi ? 2
                                                              : 3;
    const Version abi = stable ? *name.framework_version : Version();
    const Version toolkit = name.toolkit.value_or(Version());
    const Version python = name.python.value_or(Version{3, 9});
    return {family,           -abi.major(),     -abi.minor(),       name.cxx11_abi ? 1 : suits_all,
            -toolkit.major(), -toolkit.minor(), name.abi3t ? 1 : 0, -python.major(),
            -python.minor()};
}

auto order_of(const Candidate& candidate) {
    static const VariantName nameless;
    const VariantName& name = candidate.name ? *candidate.name : nameless;
    // Rank `unknown` code with the best, so that only code known to be worse loses its place.
    const CodeMatch code =
        name.is_compiled() ? std::max(candidate.code, CodeMatch::unknown) : CodeMatch::unknown;
    return std::make_tuple(!candidate.usable(), candidate.unfit_devices.size(), !name.is_compiled(),
                           candidate.usable() ? code : CodeMatch::unknown, preference(name),
                           std::string_view(candidate.variant));
}

Judgement judge_predicate(const Value& predicate, const Target& device) {
    Judgement judgement;
    try {
        if (!predicate.is_null()) {
            judgement = Predicate::parse(predicate).evaluate_hardware(device);
        }
    } catch (const Error& error) {
        judgement.add(Verdict::unproven, "requires",
                      fmt::format("its `khub.requires` cannot be read: {}", error.message()));
    }
    return judgement;
}

void judge_devices(Candidate& candidate, const Build& build, const Machine& machine,
                   const FitJudge& judge) {
    const bool is_neutral = candidate.name->backend.empty();
    Judgement refusals;
    std::optional<CodeMatch> worst_code;
    for (const Target& device : machine.devices) {
        Fit fit;
        if (!is_neutral || candidate.name->is_compiled()) {
            fit = judge(build.variant, build.needs, is_neutral ? device.host() : device);
        }
        fit.judgement.merge(judge_predicate(build.needs.predicate, device));
        if (fit.judgement.verdict() == Verdict::no) {
            refusals.merge(fit.judgement);
            candidate.unfit_devices.push_back(fmt::format(
                "{}: {}", device.to_string(), join(fit.judgement.texts(Verdict::no), "; ")));
            continue;
        }
        candidate.judgement.merge(fit.judgement);
        worst_code = std::max(worst_code.value_or(fit.code), fit.code);
        for (const std::string& assumption : fit.assumptions) {
            add_unique(candidate.assumptions, assumption);
        }
    }
    if (worst_code) {
        candidate.code = *worst_code;
    } else {
        candidate.judgement.merge(refusals);
        candidate.unfit_devices.clear();
    }
}

}  // namespace

FitJudge plugin_judge(const Backends& backends) {
    return [&backends](std::string_view variant, const BuildNeeds& needs, const Target& target) {
        return backends.judge(variant, needs, target);
    };
}

Candidate judge_build(const Build& build, const Machine& machine, const FitJudge& judge) {
    Candidate candidate{.variant = build.variant, .name = VariantName::parse(build.variant)};
    if (!candidate.name) {
        candidate.judgement.add(Verdict::no, name_topic::name, "this is not the name of a variant");
        return candidate;
    }
    candidate.judgement = judge_name(*candidate.name, machine);
    if (candidate.name->backend.empty() || is_for_backend(*candidate.name, machine.kind)) {
        judge_devices(candidate, build, machine, judge);
    }
    return candidate;
}

void sort_candidates(std::vector<Candidate>& candidates) {
    std::sort(candidates.begin(), candidates.end(),
              [](const Candidate& a, const Candidate& b) { return order_of(a) < order_of(b); });
}

std::optional<std::string> choose_by_name(const Strings& variants, const Machine& machine) {
    std::vector<Candidate> candidates;
    for (const std::string& variant : variants) {
        if (name_may_fit(variant, machine)) {
            candidates.push_back({.variant = variant, .name = VariantName::parse(variant)});
        }
    }
    sort_candidates(candidates);
    return candidates.empty() ? std::nullopt : std::optional(candidates.front().variant);
}

namespace {

using Group = std::vector<const Candidate*>;

Strings obstacles_of(const Candidate& candidate) {
    Strings topics;
    for (const Reason& reason : candidate.judgement.reasons) {
        if (reason.verdict == Verdict::no) {
            add_unique(topics, reason.topic);
        }
    }
    return topics;
}

/// Whether a different version of the framework could remove an obstacle with this topic.
bool is_about_versions(std::string_view topic) {
    return topic == name_topic::framework_version || topic == name_topic::toolkit ||
           topic == name_topic::cxx_abi;
}

int distance(const std::optional<Version>& built_for, const std::optional<Version>& present) {
    if (!built_for || !present) {
        return 0;
    }
    constexpr int cap = 1000;
    return std::min(std::abs(built_for->major() - present->major()), cap) * cap +
           std::min(std::abs(built_for->minor() - present->minor()), cap);
}

/// How far a build is from fitting: hardware counts for more than versions.
auto remoteness(const Candidate& candidate, const Machine& machine) {
    const Strings topics = obstacles_of(candidate);
    const VariantName& name = *candidate.name;
    return std::make_tuple(
        topics.size(), !std::ranges::all_of(topics, is_about_versions),
        distance(name.framework_version, framework_version_on(machine, name.framework)),
        distance(name.toolkit, machine.devices.front().version(machine.kind.toolkit_attribute)));
}

/// Removes the builds that are refused for `topic`. If no build is left, returns a line that says
/// what the builds are for.
std::optional<std::string> narrow(Group& group, const char* topic, std::string VariantName::* part,
                                  std::string_view actual) {
    std::set<std::string> offered;
    for (const Candidate* candidate : group) {
        offered.insert((*candidate->name).*part);
    }
    std::erase_if(group, [topic](const Candidate* candidate) {
        return contains(obstacles_of(*candidate), topic);
    });
    if (!group.empty()) {
        return std::nullopt;
    }
    return fmt::format("builds exist for {}, not for {}", fmt::join(offered, ", "), actual);
}

/// The reason's text, followed by the framework or toolkit versions that have builds, if there are
/// several.
std::string describe(const Reason& reason, const VariantName& nearest, const Group& group,
                     const Machine& machine) {
    std::set<Version> offered;
    for (const Candidate* candidate : group) {
        const VariantName& name = *candidate->name;
        if (reason.topic == name_topic::framework_version && name.framework == nearest.framework &&
            name.framework_version) {
            offered.insert(*name.framework_version);
        } else if (reason.topic == name_topic::toolkit && name.toolkit &&
                   name.framework == nearest.framework &&
                   name.framework_version == nearest.framework_version) {
            offered.insert(*name.toolkit);
        }
    }
    if (offered.size() < 2) {
        return reason.text;
    }
    Strings texts;
    for (const Version& version : offered) {
        texts.push_back(version.to_string());
    }
    return fmt::format("{} (builds exist for {} {})", reason.text,
                       reason.topic == name_topic::toolkit ? machine.kind.name
                                                           : framework_title(nearest.framework),
                       join(texts, ", "));
}

std::string nearest_change(const Group& group, const Machine& machine) {
    for (const Candidate* candidate : group) {
        const VariantName& name = *candidate->name;
        const Strings topics = obstacles_of(*candidate);
        if (!name.framework_version || !std::ranges::all_of(topics, [](const std::string& topic) {
                return is_about_versions(topic) || topic == name_topic::framework;
            })) {
            continue;
        }
        return fmt::format(
            "with {} {}{}{}{}, `{}` would fit", framework_title(name.framework),
            name.framework_version->to_string(),
            name.framework == Framework::torch_stable_abi ? " or newer" : "",
            name.toolkit ? fmt::format(" for {} {}", machine.kind.name, name.toolkit->to_string())
                         : "",
            contains(topics, name_topic::cxx_abi)
                ? (*name.cxx11_abi ? " and the C++11 ABI" : " and the pre-C++11 ABI")
                : "",
            candidate->variant);
    }
    return "";
}

}  // namespace

Obstacles summarize_obstacles(const std::vector<Candidate>& candidates, const Machine& machine) {
    Group group;
    for (const Candidate& candidate : candidates) {
        if (candidate.name) {
            group.push_back(&candidate);
        }
    }
    if (group.empty()) {
        return {.lines = {"it has no builds"}};
    }
    const Target& host = machine.devices.front().host();
    for (const auto& [topic, part, actual] :
         {std::tuple(name_topic::backend, &VariantName::backend, machine.kind.name),
          {name_topic::os, &VariantName::os, host.string("os").value_or("")},
          {name_topic::machine, &VariantName::machine, host.string("machine").value_or("")}}) {
        if (const auto line = narrow(group, topic, part, actual)) {
            return {.lines = {*line}};
        }
    }

    std::ranges::stable_sort(group, [&machine](const Candidate* a, const Candidate* b) {
        return remoteness(*a, machine) < remoteness(*b, machine);
    });
    Obstacles obstacles{.nearest = nearest_change(group, machine)};
    Strings named;
    for (const Candidate* candidate : group) {
        if (obstacles_of(*candidate).size() > obstacles_of(*group.front()).size()) {
            break;
        }
        for (const Reason& reason : candidate->judgement.reasons) {
            if (reason.verdict == Verdict::no && !contains(named, reason.topic)) {
                named.push_back(reason.topic);
                obstacles.lines.push_back(
                    fmt::format("{}: {}", candidate->variant,
                                describe(reason, *candidate->name, group, machine)));
            }
        }
    }
    return obstacles;
}

}  // namespace khub
