#include "select/obstacles.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <set>
#include <tuple>

#include "select/name_rules.hpp"

namespace khub {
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

/// Those that a different version of the framework would remove.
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
        topics.size(), !std::all_of(topics.begin(), topics.end(), is_about_versions),
        distance(name.framework_version, framework_version_on(machine, name.framework)),
        distance(name.toolkit, machine.devices.front().version(machine.kind.toolkit_attribute)));
}

/// Keeps the builds that are past a platform's obstacle. If none is, gives the line that says so.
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

/// The versions on offer, where a name's obstacle can list them; else the nearest build's words.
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
        if (!name.framework_version ||
            !std::all_of(topics.begin(), topics.end(), [](const std::string& topic) {
                return is_about_versions(topic) || topic == name_topic::framework;
            })) {
            continue;
        }
        return fmt::format(
            "with {} {}{}{}, `{}` would fit", framework_title(name.framework),
            name.framework_version->to_string(),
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

    std::stable_sort(group.begin(), group.end(),
                     [&machine](const Candidate* a, const Candidate* b) {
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
