#include "wheel/pick_refusal.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "select/machine.hpp"

namespace khub {
namespace {

constexpr std::size_t most_wheels_shown = 5;
constexpr std::size_t most_versions_shown = 8;

bool is_cured_by_another_torch(const Reason& reason) {
    return reason.verdict != Verdict::no ||
           contains(Strings{name_topic::framework, name_topic::framework_version,
                            name_topic::backend, name_topic::toolkit, name_topic::cxx_abi},
                    reason.topic);
}

/// A sort key; lower is closer to fitting. Wheels whose files were checked come first, and wheels
/// for another system last.
auto distance_of(const WheelCandidate& candidate, const WheelStack& stack) {
    constexpr int minors_in_a_major = 100;
    const WheelLabel& label = candidate.label;
    int minors = label.container ? minors_in_a_major : 0;
    if (label.torch && !stack.torches.empty()) {
        const Version own = minor_release_of(stack.torches.front());
        minors = std::abs((label.torch->major() - own.major()) * minors_in_a_major +
                          label.torch->minor() - own.minor());
    }
    return std::tuple(candidate.listed.name.tags.judge(stack.platform).reasons.size(),
                      stack.judge(label).reasons.size(), minors, !candidate.required_torch.empty());
}

std::vector<const WheelCandidate*> nearest_first(const std::vector<WheelCandidate>& ranked,
                                                 const WheelStack& stack) {
    std::multimap<decltype(distance_of({}, stack)), const WheelCandidate*> ordered;
    for (const WheelCandidate& candidate : ranked) {
        if (candidate.judgement.verdict() == Verdict::no) {
            ordered.emplace(distance_of(candidate, stack), &candidate);
        }
    }
    std::vector<const WheelCandidate*> nearest;
    for (const auto& [distance, candidate] : ordered) {
        nearest.push_back(candidate);
    }
    return nearest;
}

/// A wheel that fails for the same reasons as a closer wheel is counted but not listed.
Strings describe_nearest(const std::vector<const WheelCandidate*>& nearest) {
    constexpr std::size_t most_reasons = 3;
    Strings lines;
    std::set<Strings> shown;
    for (const WheelCandidate* candidate : nearest) {
        Strings reasons = candidate->judgement.texts(Verdict::no);
        reasons.resize(std::min(reasons.size(), most_reasons));
        if (lines.size() < most_wheels_shown && shown.insert(reasons).second) {
            lines.push_back(
                fmt::format("{}: {}", candidate->listed.name.file, join(reasons, "; ")));
        }
    }
    if (nearest.size() > lines.size()) {
        lines.push_back(fmt::format("and {}, which `-v` lists",
                                    count_of(nearest.size() - lines.size(), "other")));
    }
    return lines;
}

std::string hint_for_nearest(const std::vector<const WheelCandidate*>& nearest,
                             const WheelStack& stack) {
    for (const WheelCandidate* candidate : nearest) {
        const std::string torch =
            !candidate->required_torch.empty() ? fmt::format("`{}`", candidate->required_torch)
            : stack.judge(candidate->label).reasons.empty() ? ""
                                                            : stack.describe(candidate->label);
        if (!torch.empty() &&
            std::ranges::all_of(candidate->judgement.reasons, is_cured_by_another_torch)) {
            return fmt::format("with {}, `{}` would fit by its {}", torch,
                               candidate->listed.name.file,
                               candidate->required_torch.empty() ? "name" : "metadata");
        }
    }
    return "name another place with `--index` or `--find-links`, or compile it from source";
}

Error nothing_listed_error(const WantedWheel& wanted, const WheelSearch& search) {
    std::set<PackageVersion, std::greater<>> versions;
    for (const WheelCandidate& candidate : search.wheels) {
        versions.insert(candidate.listed.name.version.public_part());
    }
    Strings notes;
    for (const PackageVersion& version : versions) {
        if (notes.size() < most_versions_shown) {
            notes.push_back(version.to_string());
        }
    }
    if (!versions.empty()) {
        return Error(Errc::no_matching_build, fmt::format("`{}` has no wheel", wanted.to_string()))
            .with_note(fmt::format("there are wheels of {}{}", join(notes, ", "),
                                   versions.size() > notes.size() ? " and older versions" : ""))
            .with_hint("ask for one of those versions");
    }
    if (!search.failures.empty()) {
        return search.failures.front().with_context(
            fmt::format("no wheel of `{}` was found", wanted.name));
    }
    for (const WheelSource& source : search.sources) {
        notes.push_back("asked " + source.address.shown());
    }
    if (search.is_listed) {
        notes.emplace_back(
            "an index has the project without wheels, and khub never takes an sdist");
    }
    return Error(search.is_listed ? Errc::no_matching_build : Errc::not_found,
                 fmt::format("no wheel of `{}` was found", wanted.name))
        .with_notes(notes)
        .with_hint("check the name, or say where its wheels are with `--index` or `--find-links`");
}

}  // namespace

Error no_wheel_error(const WantedWheel& wanted, const WheelStack& stack, const WheelSearch& search,
                     const std::vector<WheelCandidate>& ranked) {
    if (ranked.empty()) {
        return nothing_listed_error(wanted, search);
    }
    const auto nearest = nearest_first(ranked, stack);
    return Error(Errc::no_matching_build,
                 fmt::format("`{}` has no wheel for {}", wanted.to_string(), stack.to_string()))
        .with_notes(describe_nearest(nearest))
        .with_hint(hint_for_nearest(nearest, stack));
}

Error download_limit_error(const WantedWheel& wanted, const WheelStack& stack,
                           const std::vector<WheelCandidate>& ranked, int limit) {
    const auto nearest = nearest_first(ranked, stack);
    const std::size_t untried = ranked.size() - nearest.size();
    return Error(Errc::no_matching_build,
                 fmt::format("stopped after {} of `{}`, with no wheel yet for {}",
                             count_of(limit, "download"), wanted.to_string(), stack.to_string()))
        .with_notes(describe_nearest(nearest))
        .with_hint(fmt::format("{} may still fit; go on with `--max-downloads {}`",
                               count_of(untried, "more wheel"), limit + untried));
}

}  // namespace khub
