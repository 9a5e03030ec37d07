#include "workflow/install/examination.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "backend/backends.hpp"
#include "base/json.hpp"
#include "base/quick_hash.hpp"
#include "resolve/name_rules.hpp"
#include "workflow/link_check.hpp"

namespace khub {
namespace {

/// A reason is stored as `[verdict, topic, text]`.
Value write_triples(const Judgement& judgement) {
    Value reasons = Value::array();
    for (const Reason& reason : judgement.reasons) {
        reasons.push_back(
            Strings{std::string(to_string(reason.verdict)), reason.topic, reason.text});
    }
    return reasons;
}

Judgement read_triples(const Value& reasons) {
    Judgement judgement;
    for (const Value& reason : reasons.items()) {
        const Strings parts = reason.as_strings();
        if (parts.size() != 3) {
            throw reason.error("a reason has a verdict, a topic and a text");
        }
        judgement.add(parse_verdict(parts[0]), parts[1], parts[2]);
    }
    return judgement;
}

Value write_stamp(const std::optional<FileStamp>& stamp) {
    return stamp ? fmt::format("{} {}", stamp->size, stamp->modified_ns) : "";
}

/// The plan for the first device that the build runs on, else for the last one tried.
InstallPlan plan_for(const Backends& backends, const Machine& machine, const Build& build,
                     const fs::path& folder) {
    const Backend& backend = backends.require(machine.kind.name);
    InstallPlan plan;
    for (const Target& device : machine.devices) {
        plan = backend.install(build.variant, build.needs, folder, device);
        if (plan.judgement.verdict() != Verdict::no) {
            break;
        }
    }
    return plan;
}

fs::path memo_file(const std::string& key) {
    // The file holds the whole key, so this hash need not be a strong one.
    return Settings::memo_folder() / "examined-v1" / (quick_hash_hex(key) + ".json");
}

}  // namespace

Examination Examination::from_value(const Value& value) {
    const Value* archs = value.find("archs");
    return {.device_code = read_triples(value.at("device_code")),
            .links = read_triples(value.at("links")),
            .symbols_checked = value.at("symbols_checked").as_bool(),
            .archs = archs != nullptr ? std::optional(archs->as_strings()) : std::nullopt,
            .preload = value.strings_or_empty("preload")};
}

Value Examination::to_value() const {
    return Value::object({{"device_code", write_triples(device_code)},
                          {"links", write_triples(links)},
                          {"symbols_checked", symbols_checked},
                          {"archs", archs},
                          {"preload", preload}});
}

Examination examine(const Backends& backends, const Destination& destination, const Build& build,
                    const fs::path& folder, bool check_its_links) {
    const VariantName name = VariantName::parse(build.variant).value();
    InstallPlan plan;
    if (!name.backend.empty()) {
        plan = plan_for(backends, destination.machine, build, folder);
    }
    Examination examination{
        .device_code = plan.judgement, .archs = plan.archs, .preload = plan.needs_first};
    if (check_its_links && destination.python != nullptr &&
        plan.judgement.verdict() != Verdict::no) {
        const LinkCheck check =
            check_links(folder, name, *destination.python, plan.driver_libraries);
        examination.links = check.judgement;
        examination.symbols_checked = check.symbols_checked;
        for (const fs::path& path : check.consulted) {
            examination.stamps.push_back(StampedFile::now(path));
        }
    }
    return examination;
}

Candidate judge_examined(const Backends& backends, const Machine& machine, Build build,
                         const Examination& examination) {
    if (!build.needs.archs) {
        build.needs.archs = examination.archs;
    }
    return with_examination(judge_build(build, machine, plugin_judge(backends)), examination);
}

Candidate with_examination(Candidate candidate, const Examination& examination) {
    if (examination.symbols_checked) {
        std::erase_if(candidate.judgement.reasons, [](const Reason& reason) {
            return reason.verdict == Verdict::unproven && reason.topic == name_topic::prerelease;
        });
    }
    candidate.judgement.merge(examination.device_code);
    candidate.judgement.merge(examination.links);
    return candidate;
}

std::optional<Examination> recall_examination(const std::string& key) {
    const fs::path file = memo_file(key);
    if (!is_file(file)) {
        return std::nullopt;
    }
    try {
        const Value memo = parse_json(read_file(file), file.native());
        if (memo.at("key").as_string() != key) {
            return std::nullopt;
        }
        Examination examination = Examination::from_value(memo);
        for (const Value& stamp : memo.at("stamps").members()) {
            if (write_stamp(examination.stamps.emplace_back(StampedFile::now(stamp.key())).stamp) !=
                stamp) {
                return std::nullopt;
            }
        }
        return examination;
    } catch (const Error&) {
        return std::nullopt;
    }
}

void remember_examination(const std::string& key, const Examination& examination) {
    Value stamps = Value::object();
    for (const auto& [path, stamp] : examination.stamps) {
        stamps.append(path, write_stamp(stamp));
    }
    try {
        // No sync and no rename: a torn memo does not parse, and the build is examined again.
        write_file(memo_file(key),
                   to_json(examination.to_value().set("key", key).set("stamps", stamps)));
    } catch (const Error&) {
        return;
    }
}

}  // namespace khub
