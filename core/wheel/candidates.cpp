#include "wheel/candidates.hpp"

#include <algorithm>
#include <limits>
#include <set>
#include <tuple>

namespace khub {
namespace {

/// A sort key for the wheel's toolkit minor. Best first: Torch's own minor, an unstated minor,
/// lower minors (which need less of Torch's runtime), higher minors, and no stated backend.
std::pair<int, int> toolkit_distance(const WheelLabel& label, const WheelStack& stack) {
    if (label.backend.empty()) {
        return {4, 0};
    }
    if (!label.toolkit_minor) {
        return {1, 0};
    }
    // If the toolkit is not known, prefer the oldest minor, which runs with the most drivers.
    const int ahead = *label.toolkit_minor - (stack.toolkit ? stack.toolkit->minor() : 0);
    return {ahead == 0 ? 0 : ahead < 0 ? 2 : 3, std::abs(ahead)};
}

/// A sort key for the wheels of one version; lower is better.
auto closeness_of(const WheelCandidate& candidate, const WheelStack& stack) {
    const WheelLabel& label = candidate.label;
    const bool is_for_another_patch = label.torch_patch && stack.torches.size() == 1 &&
                                      *label.torch_patch != stack.torches.front().part(2);
    return std::tuple(
        candidate.listed.yanked.has_value(), !label.container, !label.torch,
        toolkit_distance(label, stack), is_for_another_patch,
        candidate.listed.name.tags.rank(stack.platform).value_or(std::numeric_limits<int>::max()));
}

Judgement judge_by_name(const WheelCandidate& candidate, const WantedWheel& wanted,
                        const WheelStack& stack) {
    const ListedWheel& listed = candidate.listed;
    Judgement judgement = listed.name.tags.judge(stack.platform);
    judgement.merge(stack.judge(PackageMetadata{.requires_python = listed.requires_python}, {}));
    judgement.merge(stack.judge(candidate.label));
    if (listed.yanked && !wanted.versions.is_exact()) {
        judgement.add(Verdict::no, "yanked",
                      fmt::format("it is yanked{}{:.200}", listed.yanked->empty() ? "" : ": ",
                                  *listed.yanked));
    }
    for (const auto& [name, version] : wanted.companions) {
        if (version.public_part() != listed.name.version.public_part()) {
            judgement.add(Verdict::no, "companion",
                          fmt::format("its version must be that of {}, {}", name,
                                      version.public_part().to_string()));
        }
    }
    return judgement;
}

}  // namespace

WantedWheel WantedWheel::parse(std::string_view text) {
    const auto requirement = PackageRequirement::try_parse(text);
    const auto versions =
        requirement ? VersionSpecifiers::try_parse(requirement->versions) : std::nullopt;
    if (text.ends_with(".whl")) {
        throw Error(Errc::usage, fmt::format("`{:.300}` is a wheel, not a requirement", text))
            .with_hint("`khub scan FILE` judges one wheel");
    }
    if (!versions || !requirement->url.empty() || contains(text, ";")) {
        throw Error(Errc::usage,
                    fmt::format("`{:.300}` is not a package's name with versions", text))
            .with_note("it may have extras, but no URL and no marker")
            .with_hint("write it as in `flash-attn` or `'natten>=0.21,<0.22'`");
    }
    if (requirement->name == "torch") {
        throw Error(Errc::usage, "khub picks wheels for a Torch, and never Torch itself")
            .with_hint("install Torch with pip or uv; `khub scan` then says whether it runs here");
    }
    return {.name = requirement->name,
            .extras = requirement->extras,
            .versions_text = replace_all(requirement->versions, " ", ""),
            .versions = *versions,
            .takes_prereleases = versions->names_prerelease()};
}

std::string WantedWheel::with_extras() const {
    return extras.empty() ? name : fmt::format("{}[{}]", name, join(extras, ","));
}

std::vector<WheelCandidate> rank_wheels(std::vector<WheelCandidate> candidates,
                                        const WantedWheel& wanted, const WheelStack& stack,
                                        const Strings& spellings) {
    std::set<std::string> seen;
    std::erase_if(candidates, [&](const WheelCandidate& candidate) {
        const ListedWheel& listed = candidate.listed;
        const std::string identity = listed.sha256().empty() ? listed.address.to_string()
                                                             : listed.sha256() + listed.name.file;
        return !wanted.versions.allows(listed.name.version) || !seen.insert(identity).second;
    });
    // PEP 440 allows prereleases if no final release matches.
    const bool has_final = std::ranges::any_of(candidates, [](const WheelCandidate& candidate) {
        return !candidate.listed.name.version.is_prerelease() && !candidate.listed.yanked;
    });
    std::vector<std::tuple<PackageVersion, decltype(closeness_of({}, stack)), WheelCandidate*>>
        order;
    for (WheelCandidate& candidate : candidates) {
        const PackageVersion& version = candidate.listed.name.version;
        candidate.label =
            WheelLabel::decode(join(version.local, "."), spellings, stack.backend_words);
        if (version.local.empty() && candidate.source != nullptr) {
            candidate.label = candidate.source->label;
        }
        candidate.judgement = judge_by_name(candidate, wanted, stack);
        if (version.is_prerelease() && has_final && !wanted.takes_prereleases) {
            candidate.judgement.add(Verdict::no, "prerelease",
                                    "it is a prerelease, which needs `--pre`");
        }
        order.emplace_back(version.public_part(), closeness_of(candidate, stack), &candidate);
    }
    std::ranges::stable_sort(order, [](const auto& one, const auto& other) {
        const auto& [version, closeness, candidate] = one;
        const auto& [other_version, other_closeness, other_candidate] = other;
        return std::tie(other_version, closeness, other_candidate->listed.name.build) <
               std::tie(version, other_closeness, candidate->listed.name.build);
    });
    std::vector<WheelCandidate> ranked;
    for (auto& entry : order) {
        ranked.push_back(std::move(*std::get<WheelCandidate*>(entry)));
    }
    return ranked;
}

}  // namespace khub
