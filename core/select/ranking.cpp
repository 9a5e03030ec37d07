#include "select/ranking.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <tuple>

#include "backend/backends.hpp"
#include "select/name_rules.hpp"
#include "target/predicate.hpp"

namespace khub {
namespace {

/// The order of the `kernels` package; the smaller comes first.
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
    const VariantName name = candidate.name.value_or(VariantName());
    // Code of unknown form keeps its place by name: only what is known to be worse moves back.
    const CodeMatch code =
        name.is_compiled() ? std::max(candidate.code, CodeMatch::unknown) : CodeMatch::unknown;
    return std::make_tuple(!candidate.usable(), candidate.unfit_devices.size(), !name.is_compiled(),
                           candidate.usable() ? code : CodeMatch::unknown, preference(name),
                           candidate.variant);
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

}  // namespace khub
