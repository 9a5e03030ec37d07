#include "scan/compatibility_tags.hpp"

#include <algorithm>

namespace khub {
namespace {

/// The limit on a file name. It also bounds the work, since every combination of tags is tried.
constexpr std::size_t max_wheel_name_bytes = 255;
/// More than the minor version of any Python or glibc.
constexpr int rank_step = 1000;

/// The glibc that a `manylinux` tag for this CPU needs.
std::optional<Version> glibc_of_tag(const std::string& tag, const std::string& cpu) {
    const int oldest = cpu == "x86_64" ? 5 : 17;
    for (const auto& [name, minor] :
         {std::pair("manylinux1", 5), {"manylinux2010", 12}, {"manylinux2014", 17}}) {
        if (minor >= oldest && tag == fmt::format("{}_{}", name, cpu)) {
            return Version{2, minor};
        }
    }
    const Strings parts = split(tag, '_');
    const std::int64_t minor = parts.size() > 3 ? parse_integer(parts[2]).value_or(0) : 0;
    return minor >= oldest && minor < rank_step &&
                   tag == fmt::format("manylinux_2_{}_{}", minor, cpu)
               ? std::optional(Version{2, static_cast<int>(minor)})
               : std::nullopt;
}

std::optional<int> rank_platform_tag(const std::string& tag, const WheelPlatform& platform) {
    if (tag == "any" || tag == "linux_" + platform.cpu) {
        return rank_step - 1;
    }
    const auto needed = glibc_of_tag(tag, platform.cpu);
    return needed && *needed <= platform.glibc.value_or(*needed)
               ? std::optional(rank_step - 1 - needed->minor())
               : std::nullopt;
}

/// How many minor versions a tag such as `cp39` is behind this Python.
std::optional<int> age_of_tag(const std::string& tag, std::string_view kind,
                              const Version& python) {
    for (int age = 0; age <= std::min(python.minor(), rank_step); ++age) {
        if (tag == fmt::format("{}{}{}", kind, python.major(), python.minor() - age)) {
            return age;
        }
    }
    return std::nullopt;
}

/// Ranks in the order of `packaging.tags`, except for the position of `any`.
std::optional<int> rank_python_tags(const std::string& tag, const std::string& abi,
                                    const WheelPlatform& platform) {
    if (!platform.python) {
        return 0;
    }
    const Version& python = *platform.python;
    const auto age = age_of_tag(tag, "cp", python);
    const char* flags = platform.free_threaded ? "t" : python < Version{3, 8} ? "m" : "";
    if (age == 0 && abi == tag + flags) {
        return 0;
    }
    // The stable ABI began with Python 3.2.
    if (age && python.minor() - *age >= 2 && abi == (platform.free_threaded ? "abi3t" : "abi3")) {
        return *age == 0 ? 1 : 2 + *age;
    }
    if (abi != "none") {
        return std::nullopt;
    }
    if (age == 0) {
        return 2;
    }
    if (tag == fmt::format("py{}", python.major())) {
        return rank_step + 1;
    }
    const auto pure_age = age_of_tag(tag, "py", python);
    return pure_age ? std::optional(rank_step + 2 * *pure_age) : std::nullopt;
}

}  // namespace

std::optional<CompatibilityTags> CompatibilityTags::of_file(std::string_view file_name) {
    const Strings parts = split(to_lower(file_name.substr(0, file_name.rfind(".whl"))), '-');
    constexpr std::size_t fewest_parts = 5;
    const auto platforms = std::find_if(parts.rbegin(), parts.rend(), [](const std::string& part) {
        return part == "any" || contains(part, "linux") || part.starts_with("macosx") ||
               part.starts_with("win");
    });
    if (file_name.size() > max_wheel_name_bytes ||
        std::cmp_less(parts.rend() - platforms, fewest_parts)) {
        return std::nullopt;
    }
    return CompatibilityTags{split(platforms[2], '.'), split(platforms[1], '.'),
                             split(*platforms, '.')};
}

std::optional<int> CompatibilityTags::rank(const WheelPlatform& platform) const {
    std::optional<int> best;
    for (const std::string& system : platforms) {
        const auto of_system = rank_platform_tag(system, platform);
        for (const std::string& abi : of_system ? abis : Strings()) {
            for (const std::string& python : pythons) {
                const auto of_python = rank_python_tags(python, abi, platform);
                if (of_python && (system != "any" || abi == "none")) {
                    const int found =
                        (*of_python + (system == "any" ? 4 * rank_step : 0)) * rank_step +
                        *of_system;
                    best = std::min(found, best.value_or(found));
                }
            }
        }
    }
    return best;
}

Judgement CompatibilityTags::judge(const WheelPlatform& platform) const {
    Judgement judgement;
    if (rank(platform)) {
        return judgement;
    }
    const bool fits_cpu = rank({.cpu = platform.cpu}).has_value();
    if (!fits_cpu) {
        judgement.add(
            Verdict::no, "machine",
            fmt::format("the wheel is for {}, not {} Linux", platforms.front(), platform.cpu));
    } else if (!rank({.cpu = platform.cpu, .glibc = platform.glibc})) {
        judgement.add(Verdict::no, "glibc",
                      fmt::format("the wheel is for {}, and glibc is {}", platforms.front(),
                                  platform.glibc.value_or(Version()).to_string()));
    }
    if (platform.python &&
        (judgement.reasons.empty() ||
         !CompatibilityTags{pythons, abis, {"linux_" + platform.cpu}}.rank(platform))) {
        judgement.add(Verdict::no, "python",
                      fmt::format("the wheel is for {}-{}, not Python {}{}", join(pythons, "."),
                                  join(abis, "."), platform.python->to_string(),
                                  platform.free_threaded ? "t" : ""));
    }
    return judgement;
}

}  // namespace khub
