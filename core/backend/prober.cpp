#include "backend/prober.hpp"

#include <fmt/format.h>

#include <array>

#include "backend/answer.hpp"
#include "backend/probe_cache.hpp"
#include "base/json.hpp"
#include "base/process.hpp"
#include "target/target_builder.hpp"

namespace khub {
namespace {

constexpr std::size_t max_probed_devices = 255;
constexpr std::size_t max_quoted_bytes = 200;

Value ask_child(const Backend& backend, const BackendOptions& options) {
    const Value request =
        Value::object({{"sysroot", get_nonempty_variable("KHUB_SYSROOT").value_or("/")}});
    const ProcessResult result = run_process({
        .arguments = {(options.library_folder / "khub-probe").string(), backend.path().string(),
                      to_json(request)},
        .time_limit = options.probe_time_limit,
    });
    if (result.timed_out) {
        throw Error(Errc::failure,
                    fmt::format("the probe gave no answer in {:g} s",
                                std::chrono::duration<double>(options.probe_time_limit).count()))
            .with_hint(fmt::format("the driver or `{}` hangs; if it is only slow, set "
                                   "KHUB_PROBE_TIMEOUT to more seconds",
                                   backend.path().string()));
    }
    if (!result.succeeded() || result.out.empty()) {
        const Strings said = split_lines(trim(result.err));
        throw Error(Errc::failure,
                    fmt::format("the probe {}{}", result.ending(),
                                said.empty() || said.back().empty()
                                    ? ""
                                    : " after saying: " + said.back().substr(0, max_quoted_bytes)))
            .with_hint(fmt::format("the driver or `{}` is at fault; `--target` needs no probe",
                                   backend.path().string()));
    }
    return read_answer(result.out, backend.name(), "probe")
        .value_or(Value::object({{"reason", "the plugin does not probe"}}));
}

Probe read_probe(const Backend& backend, const KindSource& kinds, const Value& answer) {
    Probe probe{.backend = backend.name(),
                .reason = answer.optional_string("reason").value_or(""),
                .fix = answer.optional_string("fix").value_or("")};
    const std::vector<Value>& devices = answer.items_or_empty("devices");
    if (devices.size() > max_probed_devices) {
        throw answer.error(fmt::format("more than {} devices", max_probed_devices));
    }
    for (Value device : devices) {
        probe.devices.push_back(build_target(kinds, device.set("kind", backend.name())));
    }
    if (!probe.devices.empty()) {
        probe.status = ProbeStatus::present;
    } else if (answer.optional_bool("unusable").value_or(false)) {
        probe.status = ProbeStatus::unusable;
    }
    return probe;
}

}  // namespace

std::string_view to_string(ProbeStatus status) {
    constexpr std::array<std::string_view, 3> names{"present", "absent", "unusable"};
    return names.at(static_cast<std::size_t>(status));
}

Probe failed_probe(std::string backend, const Error& error) {
    return {std::move(backend), ProbeStatus::unusable, {}, error.message(), error.hint()};
}

Probe run_probe(const Backend& backend, const KindSource& kinds, const BackendOptions& options,
                ProbeMode mode) {
    const ProbeCache cache(options.probe_cache, backend);
    try {
        if (const auto kept = mode == ProbeMode::cached ? cache.find() : std::nullopt) {
            return read_probe(backend, kinds, *kept);
        }
        const Value answer = ask_child(backend, options);
        Probe probe = read_probe(backend, kinds, answer);
        // A fault is looked at again each time, so that its repair shows at once.
        if (answer.optional_bool("unusable").value_or(false)) {
            cache.forget();
        } else {
            cache.keep(answer);
        }
        return probe;
    } catch (const Error& error) {
        cache.forget();
        return failed_probe(backend.name(), error);
    }
}

}  // namespace khub
