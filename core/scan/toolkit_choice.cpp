#include "scan/toolkit_choice.hpp"

#include <map>

namespace khub {
namespace {

/// Reads `128` as 12.8. The digits do not show where the major ends, so it gets as many digits as
/// the major of `like`: `714` is 7.14 if `like` is 7.x.
std::optional<Version> version_in_digits(std::string_view digits, const Version& like) {
    const std::size_t cut = std::to_string(like.major()).size();
    if (digits.size() <= cut || digits.find_first_not_of("0123456789") != std::string_view::npos) {
        return std::nullopt;
    }
    return Version::try_parse(fmt::format("{}.{}", digits.substr(0, cut), digits.substr(cut)));
}

}  // namespace

std::optional<ToolkitChoice> ToolkitChoice::of(const NativePackage& package,
                                               const DistributionHabits& habits,
                                               const InstalledTorch& torch, const Root& root) {
    constexpr std::string_view gap = "{toolkit}";
    const std::string pattern = replace_all(habits.by_toolkit, "{backend}", torch.backend);
    const std::string before = pattern.substr(0, pattern.find(gap));
    const std::string after = pattern.substr(before.size() + gap.size());

    std::map<Version, std::string> builds;
    for (const std::string& path : package.libraries) {
        if (path.starts_with(before) && path.substr(before.size()).ends_with(after)) {
            const std::string digits =
                path.substr(before.size(), path.size() - before.size() - after.size());
            if (const auto version = version_in_digits(digits, *torch.toolkit)) {
                builds.emplace(*version, path);
            }
        }
    }
    if (builds.empty()) {
        return std::nullopt;
    }

    const auto named = root.variable(habits.toolkit_variable.c_str());
    const Version wanted =
        named ? version_in_digits(*named, *torch.toolkit).value_or(Version()) : *torch.toolkit;
    const bool takes_nearest =
        !named && habits.nearest_toolkit_since &&
        Version::parse_prefix(package.version) >= habits.nearest_toolkit_since;
    ToolkitChoice choice{.wanted = named ? fmt::format("{} is {}", habits.toolkit_variable, *named)
                                         : "Torch has " + wanted.to_string()};
    for (const auto& [version, path] : builds) {
        choice.offered.push_back(version.to_string());
        // The nearest version is the highest that is not above `wanted`, else the lowest.
        if (version == wanted || (takes_nearest && version.major() == wanted.major() &&
                                  (version < wanted || choice.chosen.empty()))) {
            choice.chosen = path;
        }
    }
    return choice;
}

}  // namespace khub
