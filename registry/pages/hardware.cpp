#include "pages/hardware.hpp"

#include <fmt/format.h>

#include "backend/plugin_call.hpp"
#include "common/log.hpp"
#include "target/target_parser.hpp"

namespace khub::registry {
namespace {

/// Takes what `torch.__version__` prints too.
void set_version(Target& target, std::string_view attribute, std::string_view text,
                 std::string_view title) {
    if (trim(text).empty() || attribute.empty()) {
        return;
    }
    const auto version = Version::try_parse(trim(text.substr(0, text.find('+'))));
    if (!version) {
        throw Error(Errc::invalid_input, fmt::format("`{}` is not a version of {}", text, title));
    }
    target.set(attribute, version->to_string());
}

}  // namespace

const Hardware& Hardware::get() {
    static const Hardware hardware;
    return hardware;
}

Hardware::Hardware() : catalog_(Catalog::load()) {
    PluginCall::report_crashes();
    for (const auto& problem : backends_.problems()) {
        log_line("warning: " + problem.message());
    }
    const TargetParser parser(backends_, catalog_.tags());
    for (const auto& [tag, definition] : catalog_.tags()) {
        try {
            const auto targets = parser.parse(tag);
            if (targets.size() == 1 && targets[0].has_host() &&
                targets[0].find("arch") != nullptr) {
                devices_.push_back(tag);
            }
        } catch (const Error&) {
            continue;  // Its backend's plugin is not installed.
        }
    }
    devices_.insert(devices_.begin(), std::string(host_kind));
}

Target Hardware::target_of(const std::string& device) const {
    // Only a listed name reaches the parser, which would also read `@FILE`.
    if (!contains(devices_, device)) {
        throw Error(Errc::invalid_input, fmt::format("`{}` is not a known device", device));
    }
    return TargetParser(backends_, catalog_.tags()).parse(device).front();
}

Machine Hardware::machine(const Form& form) const {
    auto target = target_of(form.get("device"));
    const auto& kind = backends_.require(target.kind()).kind();
    set_version(target, "torch", form.get("torch"), "Torch");
    set_version(target, "tvm_ffi", form.get("tvm_ffi"), "tvm-ffi");
    set_version(target, kind.toolkit_attribute, form.get("toolkit"), "the toolkit");
    if (!names_a_framework(target)) {
        throw Error(Errc::invalid_input, "give your version of Torch or of tvm-ffi");
    }
    if (const auto cpu = form.get("cpu"); !cpu.empty()) {
        target.set_on_host("machine", cpu);
    }
    return machine_of(kind, {target}, {"x86_64", "linux"});
}

Candidate Hardware::judge(const Build& build, const Machine& machine) const {
    return judge_build(build, machine, plugin_judge(backends_));
}

Strings Hardware::codes_for(const std::string& device, const Strings& codes) const {
    const auto target = target_of(device);
    const auto& backend = backends_.require(target.kind());
    const auto prefix = target.kind() + ':';
    Strings usable;
    for (const auto& code : codes) {
        BuildNeeds needs;
        if (code.starts_with(prefix) && code != prefix) {
            needs.archs = {code.substr(prefix.size())};
        }
        if (code.starts_with("*:") ||
            (code.starts_with(prefix) &&
             backend.judge("torch-" + target.kind(), needs, target).judgement.verdict() !=
                 Verdict::no)) {
            usable.push_back(code);
        }
    }
    return usable;
}

Value select_options(const Strings& values, const std::string& chosen) {
    Value options = Value::array();
    for (const auto& value : values) {
        options.push_back(Value::object({{"value", value}, {"chosen", value == chosen}}));
    }
    return options;
}

}  // namespace khub::registry
