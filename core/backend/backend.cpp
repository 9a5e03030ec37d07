#include "backend/backend.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <cstring>

#include "base/encoding.hpp"
#include "base/process.hpp"
#include "format/variant.hpp"
#include "khub/backend.h"

namespace khub {
namespace {

std::atomic<bool> reports_crashes{false};
thread_local const PluginCall* call_of_thread = nullptr;
/// The latest call on any thread, which is blamed for a crash in a thread that a plugin started.
std::atomic<const PluginCall*> latest_call{nullptr};

/// A separate stack for the signal handler, so that it can report a stack overflow.
class SignalStack {
public:
    SignalStack() {
        const stack_t stack{.ss_sp = memory_.get(), .ss_size = size};
        sigaltstack(&stack, &previous_);
    }
    SignalStack(const SignalStack&) = delete;
    SignalStack& operator=(const SignalStack&) = delete;
    ~SignalStack() { sigaltstack(&previous_, nullptr); }

private:
    static constexpr std::size_t size = std::size_t{64} << 10;

    std::unique_ptr<char[]> memory_ = std::make_unique_for_overwrite<char[]>(size);
    stack_t previous_{};
};

}  // namespace

PluginCall::PluginCall(const char* plugin, const char* call) : plugin_(plugin), call_(call) {
    if (reports_crashes) {
        thread_local const SignalStack stack;
    }
    latest_call = call_of_thread = this;
}

PluginCall::~PluginCall() {
    const PluginCall* self = this;
    latest_call.compare_exchange_strong(self, nullptr);
    call_of_thread = nullptr;
}

void PluginCall::report(const char* event) const {
    for (const char* part : {"error: the plugin `", plugin_, "` ", event, " in `", call_,
                             "`\n\nhint: tell its maker, or remove it\n"}) {
        [[maybe_unused]] const auto written = write(STDERR_FILENO, part, std::strlen(part));
    }
}

void PluginCall::report_crashes() {
    if (reports_crashes.exchange(true)) {
        return;
    }
    struct sigaction action{};
    action.sa_flags = SA_ONSTACK | SA_RESETHAND;
    action.sa_handler = [](int signal) {
        if (call_of_thread != nullptr) {
            call_of_thread->report("crashed");
        } else if (const PluginCall* call = latest_call) {
            call->report("seems to have crashed, on another thread,");
        }
        std::raise(signal);
    };
    for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS}) {
        sigaction(signal, &action, nullptr);
    }
    // Without this, a plugin that calls `exit(0)` would make the command look successful.
    std::atexit([] {
        if (call_of_thread != nullptr) {
            call_of_thread->report("called `exit`");
            std::_Exit(EXIT_FAILURE);
        }
    });
}

namespace {

/// The request for `judge` and `install`. The variant name is parsed here, so that no plugin has to
/// parse it.
Value build_request(std::string_view variant, const BuildNeeds& needs, const Target& target) {
    Value build = Value::object({{"variant", variant}});
    const auto name = VariantName::parse(variant);
    build.set("compiled", !name || name->is_compiled());
    if (name && name->is_compiled()) {
        build.set("machine", name->machine).set("os", name->os);
    }
    if (name && name->toolkit) {
        build.set("toolkit", name->toolkit->to_string());
    }
    if (needs.archs) {
        build.set("archs", *needs.archs);
    }
    if (!needs.without_machine_code.empty()) {
        build.set("without_machine_code", needs.without_machine_code);
    }
    build.set("floors", write_floors(needs.floors));
    return Value::object({{"build", build}, {"target", target.to_json()}});
}

CodeMatch read_code(const Value& answer) {
    constexpr std::array<std::pair<std::string_view, CodeMatch>, 3> known{
        {{"native", CodeMatch::native}, {"generic", CodeMatch::generic}, {"jit", CodeMatch::jit}}};
    const std::string code = answer.optional_string("code").value_or("");
    for (const auto& [name, match] : known) {
        if (name == code) {
            return match;
        }
    }
    return CodeMatch::unknown;
}

/// JSON can carry only UTF-8. Any other path would be altered on its way to the plugin.
void require_utf8(const Value& request) {
    for (const Value& member : request.members()) {
        if (member.is_string() && !is_utf8(member.as_string())) {
            throw Error(Errc::invalid_input,
                        fmt::format("the path `{}` is not UTF-8", member.as_string()))
                .with_hint("rename it, or choose another cache with `--cache`");
        }
    }
}

/// Runs `read`, and turns its errors into `Errc::failure`, since a bad answer is the plugin's fault
/// and not the user's.
template <typename Read>
auto from_plugin(Read read) {
    try {
        return read();
    } catch (const Error& error) {
        throw error.with_code(Errc::failure);
    }
}

Fit read_fit(const std::optional<Value>& answer, std::string_view backend) {
    if (!answer) {
        Fit fit;
        fit.judgement.add(Verdict::unproven, "device",
                          fmt::format("the {} plugin does not judge builds", backend));
        return fit;
    }
    return from_plugin([&] {
        return Fit{read_reasons(answer->at("reasons").items()), read_code(*answer),
                   answer->strings_or_empty("assumptions")};
    });
}

Error reported_error(const Value& report) {
    Errc code = Errc::failure;
    for (const Errc known : {Errc::io, Errc::usage, Errc::invalid_input}) {
        if (report.optional_string("code") == to_string(known)) {
            code = known;
        }
    }
    return Error(code, report.at("message").as_string())
        .with_notes(report.strings_or_empty("notes"))
        .with_hint(report.optional_string("hint").value_or(""));
}

}  // namespace

Backend::Backend(std::string name, fs::path path) : name_(std::move(name)), path_(std::move(path)) {
    try {
        std::optional<PluginCall> loading(std::in_place, path_.c_str(), "dlopen");
        const SharedLibrary library(path_.string());
        loading.emplace(path_.c_str(), "khub_backend_abi_version");
        const std::uint32_t version =
            library.require<decltype(khub_backend_abi_version)>("khub_backend_abi_version")();
        loading.reset();
        if (version != KHUB_BACKEND_ABI_VERSION) {
            throw Error(Errc::failure, fmt::format("it has ABI version {}, and this khub has {}",
                                                   version, KHUB_BACKEND_ABI_VERSION));
        }
        call_ = library.require<decltype(khub_backend_call)>("khub_backend_call");
        free_ = library.require<decltype(khub_backend_free)>("khub_backend_free");
        auto description = call("describe", Value::object());
        if (!description) {
            throw Error(Errc::failure, "it does not answer `describe`");
        }
        description_ = std::move(*description);
        kind_ = TargetKind::parse(description_);
        if (kind_.name != name_) {
            throw Error(Errc::failure,
                        fmt::format("it describes the kind `{}`, which is not in its file's name",
                                    kind_.name));
        }
    } catch (const Error& error) {
        throw error.with_code(Errc::failure)
            .with_context(fmt::format("cannot use the plugin `{}`", path_.string()))
            .with_hint("rebuild the plugin against this khub's <khub/backend.h>, or remove it");
    }
}

std::optional<Value> Backend::call(const char* call_name, const Value& request) const {
    require_utf8(request);
    const PluginCall running(path_.c_str(), call_name);
    const std::unique_ptr<char, void (*)(char*)> text(call_(call_name, to_json(request).c_str()),
                                                      free_);
    if (!text) {
        throw Error(Errc::failure,
                    fmt::format("the {} plugin gave no answer to `{}`", name_, call_name));
    }
    return read_answer(text.get(), name_, call_name);
}

std::optional<Value> Backend::inspect(const Value& request) const {
    return call("inspect", request);
}

std::optional<Value> Backend::toolchain(const Value& request) const {
    return call("toolchain", request);
}

Fit Backend::judge(std::string_view variant, const BuildNeeds& needs, const Target& target) const {
    return read_fit(call("judge", build_request(variant, needs, target)), name_);
}

Judgement Backend::judge_library(const Value& inspection, const Target& target) const {
    Floors floors = floors_in(inspection);
    if (const auto driver = inspection.optional_string("driver")) {
        floors["driver"] = Version::parse(*driver);
    }
    Value build = inspection;
    build.set("variant", "").set("compiled", true).set("floors", write_floors(floors));
    build.erase("parts");
    const auto answer =
        call("judge", Value::object({{"build", build}, {"target", target.to_json()}}));
    return read_fit(answer, name_).judgement;
}

InstallPlan Backend::install(std::string_view variant, const BuildNeeds& needs,
                             const fs::path& folder, const Target& target,
                             const Strings& imported) const {
    const auto answer = call("install", build_request(variant, needs, target)
                                            .set("folder", fs::absolute(folder).string())
                                            .set("imported", imported));
    if (!answer) {
        return {};
    }
    return from_plugin([&] {
        InstallPlan plan{read_reasons(answer->at("reasons").items()),
                         answer->optional_string("library"),
                         answer->strings_or_empty("needs_first"),
                         answer->strings_or_empty("driver_libraries"), std::nullopt};
        if (plan.library) {
            require_safe_relative_path(*plan.library, fmt::format("the {} plugin", name_));
        }
        if (const Value* archs = answer->find("archs")) {
            plan.archs = archs->as_strings();
            plan.without_machine_code = answer->strings_or_empty("without_machine_code");
        }
        return plan;
    });
}

std::optional<Value> read_answer(std::string_view text, std::string_view backend,
                                 std::string_view call_name) {
    std::optional<Error> reported;
    try {
        Value answer =
            parse_json(text, fmt::format("the {} plugin's answer to `{}`", backend, call_name));
        if (answer.optional_bool("unsupported").value_or(false)) {
            return std::nullopt;
        }
        if (answer.find("error") == nullptr) {
            return answer;
        }
        reported = reported_error(answer.at("error"));
    } catch (const Error& error) {
        throw error.with_code(Errc::failure);
    }
    throw Error(*reported);
}

}  // namespace khub
