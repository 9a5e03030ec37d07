#include <fmt/format.h>

#include <algorithm>

#include "rocm/target_id.hpp"
#include "sdk/judging.hpp"
#include "sdk/plugin.hpp"
#include "sdk/staged.hpp"

namespace khub::plugin {
namespace {

constexpr std::string_view portable_code = "amdgcnspirv";

/// The states that a device may be in, where the target leaves a mode open.
std::vector<TargetId> possible_states(const TargetId& device) {
    std::vector<TargetId> states;
    for (const bool sramecc : {false, true}) {
        for (const bool xnack : {false, true}) {
            if (device.sramecc.value_or(sramecc) == sramecc &&
                device.xnack.value_or(xnack) == xnack) {
                states.push_back({device.processor, sramecc, xnack});
            }
        }
    }
    return states;
}

bool runs_in(const TargetId& code, const TargetId& state) {
    return code.covers(state.processor) == true &&
           (!code.sramecc || code.sramecc == state.sramecc) &&
           (!code.xnack || code.xnack == state.xnack);
}

void judge_archs(Assessment& assessment, const OfferedBuild& build, const TargetId& device) {
    std::vector<TargetId> exact;
    std::vector<TargetId> all;
    Strings unread;
    for (const std::string& text : build.archs) {
        const auto id = TargetId::parse(text);
        if (!id || !id->covers(device.processor)) {
            unread.push_back(text);
            continue;
        }
        all.push_back(*id);
        if (!id->is_generic()) {
            exact.push_back(*id);
        }
    }
    const std::vector<TargetId> states = possible_states(device);
    const auto states_served_by = [&states](const std::vector<TargetId>& codes) {
        return static_cast<std::size_t>(
            std::count_if(states.begin(), states.end(), [&](const TargetId& state) {
                return std::any_of(codes.begin(), codes.end(),
                                   [&](const TargetId& code) { return runs_in(code, state); });
            }));
    };

    if (states_served_by(exact) == states.size()) {
        assessment.code = "native";
    } else if (states_served_by(all) == states.size()) {
        assessment.code = "generic";
    } else if (contains(build.archs, portable_code)) {
        assessment.code = "jit";
    } else if (states_served_by(all) > 0) {
        assessment.judgement.add(
            Verdict::unproven, "arch",
            fmt::format("the build has {}, and the target does not give its `xnack` or `sramecc`",
                        join(build.archs, ", ")));
    } else if (!unread.empty()) {
        assessment.doubt_archs(unread, device.processor);
    } else {
        assessment.refuse_archs(build, device.to_string());
    }
}

}  // namespace

Value judge(const Value& request) {
    const OfferedBuild build(request);
    const Value& target = request.at("target");
    const auto arch = target.optional_string("arch");
    Assessment assessment;
    if (assessment.can_compare_archs(build, arch, "AMD GPU")) {
        judge_archs(assessment, build,
                    {*arch, target.optional_bool("sramecc"), target.optional_bool("xnack")});
    }
    return assessment.to_answer();
}

Value install(const Value& request) {
    StagedFiles files(request);
    files.list_runtime(
        {"libamdhip64.", "libhip", "libhsa-runtime64.", "libMIOpen.", "librccl.", "libroc"});
    // After this major, ROCm and its HIP runtime are numbered apart.
    constexpr int last_shared_major = 7;
    if (const auto& toolkit = files.build().toolkit;
        toolkit && toolkit->major() <= last_shared_major) {
        files.require_soname_major("libamdhip64", toolkit->major(), "ROCm " + toolkit->to_string());
    }
    return files.to_answer();
}

}  // namespace khub::plugin
