#include "sdk/judging.hpp"

#include <fmt/format.h>

#include <array>
#include "base/reasons.hpp"

namespace khub::plugin {

OfferedBuild::OfferedBuild(const Value& request) {
    const Value& build = request.at("build");
    variant = build.optional_string("variant").value_or("");
    compiled = build.optional_bool("compiled").value_or(true);
    machine = build.optional_string("machine").value_or("");
    toolkit = version_in(build, "toolkit");
    archs = build.strings_or_empty("archs");
    floors = floors_in(build);
}

bool Assessment::can_compare_archs(const OfferedBuild& build,
                                   const std::optional<std::string>& arch,
                                   std::string_view device_noun) {
    if (!arch) {
        judgement.add(Verdict::unproven, "device",
                      fmt::format("no {} is known to check the build against", device_noun));
    } else if (build.archs.empty() && build.compiled) {
        judgement.add(Verdict::unproven, "arch",
                      fmt::format("the build does not say which archs it has code for, so {} "
                                  "cannot be checked",
                                  *arch));
    }
    return arch && !build.archs.empty();
}

void Assessment::refuse_archs(const OfferedBuild& build, std::string_view arch) {
    judgement.add(Verdict::no, "arch",
                  fmt::format("no code for {}; the build has {}", arch, join(build.archs, ", ")));
}

void Assessment::doubt_archs(const Strings& listed, std::string_view arch) {
    judgement.add(
        Verdict::unproven, "arch",
        fmt::format("khub does not know whether code for {} runs on {}", join(listed, ", "), arch));
}

void Assessment::judge_floors(const OfferedBuild& build, const Value& host) {
    struct Floor {
        const char* name;
        std::string_view label;
        /// An omitted libstdc++ is not assumed: the link check looks at the one that Python loads.
        bool is_assumed;
    };
    constexpr std::array<Floor, 3> known{
        {{"glibc", "glibc ", true}, {"glibcxx", "GLIBCXX_", false}, {"macos", "macOS ", true}}};
    for (const auto& [name, label, is_assumed] : known) {
        const auto needed = build.floors.find(name);
        if (needed == build.floors.end()) {
            continue;
        }
        const auto present = version_in(host, name);
        if (present && *present < needed->second) {
            judgement.add(Verdict::no, name,
                          fmt::format("needs {0}{1}, and the target has {0}{2}", label,
                                      needed->second.to_string(), present->to_string()));
        } else if (!present && is_assumed) {
            assumptions.push_back(
                fmt::format("the target has {}{} or newer", label, needed->second.to_string()));
        }
    }
}

Value Assessment::to_answer() const {
    Value answer =
        Value::object({{"reasons", write_reasons(judgement)}, {"assumptions", assumptions}});
    if (!code.empty()) {
        answer.set("code", code);
    }
    return answer;
}

std::optional<Version> version_in(const Value& target, std::string_view attribute) {
    const auto text = target.optional_string(attribute);
    return text ? std::optional(Version::parse(*text)) : std::nullopt;
}

const Value& host_of(const Value& target) {
    const Value* host = target.find("host");
    return host != nullptr ? *host : target;
}

}  // namespace khub::plugin
