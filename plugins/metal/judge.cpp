#include <fmt/format.h>

#include <algorithm>

#include "sdk/judging.hpp"
#include "sdk/plugin.hpp"
#include "sdk/staged.hpp"

namespace khub::plugin {
namespace {

/// kernel-builder compiles shaders as Metal 4, which came with this release.
constexpr int macos_of_metal_4 = 26;

void judge_macos(Assessment& assessment, const OfferedBuild& build, const Value& host) {
    const auto macos = version_in(host, "macos");
    const auto floor = build.floors.find("macos");
    // The host's plugin compares a floor that the build states.
    const bool states_floor = floor != build.floors.end();
    if (!macos) {
        if (!states_floor) {
            assessment.assumptions.push_back(
                fmt::format("the target has macOS {} or newer", macos_of_metal_4));
        }
    } else if (macos->major() < macos_of_metal_4 && !states_floor) {
        assessment.judgement.add(Verdict::no, "macos",
                                 fmt::format("needs macOS {}, and the target has macOS {}",
                                             macos_of_metal_4, macos->to_string()));
    } else if (macos->major() < macos_of_metal_4 && *macos >= floor->second) {
        assessment.judgement.add(
            Verdict::unproven, "macos",
            fmt::format("the library loads on macOS {}, but shaders in Metal 4 would need macOS {}",
                        macos->to_string(), macos_of_metal_4));
    }
}

std::optional<std::int64_t> family_of(std::string_view arch) {
    constexpr std::string_view prefix = "apple";
    return arch.starts_with(prefix) ? parse_integer(arch.substr(prefix.size())) : std::nullopt;
}

/// Each family has all that the earlier ones have.
void judge_families(Assessment& assessment, const OfferedBuild& build, const std::string& arch) {
    const auto device = family_of(arch);
    bool all_known = device.has_value();
    for (const std::string& listed : build.archs) {
        const auto family = family_of(listed);
        if (listed == arch || (family && family <= device)) {
            return;
        }
        all_known &= family.has_value();
    }
    if (all_known) {
        assessment.refuse_archs(build, arch);
    } else {
        assessment.doubt_archs(build.archs, arch);
    }
}

}  // namespace

Value judge(const Value& request) {
    const OfferedBuild build(request);
    const Value& target = request.at("target");
    const auto arch = target.optional_string("arch");
    Assessment assessment;
    // The system compiles a Metal library for whatever GPU it has, so a build need list none.
    if ((!arch || !build.archs.empty()) && assessment.can_compare_archs(build, arch, "Apple GPU")) {
        judge_families(assessment, build, *arch);
    }
    if (build.compiled) {
        judge_macos(assessment, build, host_of(target));
    }
    return assessment.to_answer();
}

Value install(const Value& request) {
    return StagedFiles(request).to_answer();
}

}  // namespace khub::plugin
