#include "check/examination.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "backend/backends.hpp"
#include "base/json.hpp"
#include "base/quick_hash.hpp"
#include "check/link_check.hpp"

#include "settings/settings.hpp"

#include "base/encoding.hpp"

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

/// The plan for the first device that the build runs on, else for the last one tried.
InstallPlan plan_for(const Build& build, const fs::path& folder, const Backend& backend,
                     std::span<const Target> devices) {
    InstallPlan plan;
    for (const Target& device : devices) {
        plan = backend.install(build.variant, build.needs, folder, device);
        if (plan.judgement.verdict() != Verdict::no) {
            break;
        }
    }
    return plan;
}

/// A line of JSON, then the stamps.
fs::path memo_file(const std::string& key) {
    // The file holds the whole key, so this hash need not be a strong one.
    return Settings::memo_folder() / "examined-v3" / quick_hash_hex(key);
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

Examination examine(const Build& build, const fs::path& folder, const Backend& backend,
                    std::span<const Target> devices, const PythonEnvironment* python) {
    const VariantName name = VariantName::parse(build.variant).value();
    InstallPlan plan;
    if (!name.backend.empty()) {
        plan = plan_for(build, folder, backend, devices);
    }
    Examination examination{
        .device_code = plan.judgement, .archs = plan.archs, .preload = plan.needs_first};
    if (python != nullptr && plan.judgement.verdict() != Verdict::no) {
        const LinkCheck check = check_links(folder, name, *python, plan.driver_libraries);
        examination.links = check.judgement;
        examination.symbols_checked = check.symbols_checked;
        examination.is_lasting = check.is_lasting;
        for (const fs::path& path : check.consulted) {
            examination.stamps.add(path);
        }
    }
    return examination;
}

std::optional<Examination> recall_examination(const std::string& key, const std::string& files_hash,
                                              StampChecker& checker) {
    const fs::path file = memo_file(key);
    if (!is_file(file)) {
        return std::nullopt;
    }
    try {
        const std::string text = read_file(file);
        const std::string_view head = std::string_view(text).substr(0, text.find('\n'));
        const Value memo = parse_json(head, file.native());
        if (memo.at("key").as_string() != percent_encode(key) ||
            (!files_hash.empty() && memo.at("files").as_string() != files_hash)) {
            return std::nullopt;
        }
        Examination examination = Examination::from_value(memo);
        examination.stamps = {text.substr(std::min(head.size() + 1, text.size())),
                              memo.at("stamps").as_string(), file};
        return checker.are_current(examination.stamps) ? std::optional(std::move(examination))
                                                       : std::nullopt;
    } catch (const Error&) {
        return std::nullopt;
    }
}

void remember_examination(const std::string& key, const std::string& files_hash,
                          const Examination& examination) {
    if (!examination.is_lasting) {
        return;
    }
    const Stamps& stamps = examination.stamps;
    const Value head = examination.to_value()
                           .set("key", percent_encode(key))
                           .set("files", files_hash)
                           .set("stamps", stamps.checksum());
    try {
        // No sync and no rename: a torn memo is not recalled, and the build is examined again.
        write_file(memo_file(key), to_json(head) + "\n" + stamps.text());
    } catch (const Error&) {
        return;
    }
}

}  // namespace khub
