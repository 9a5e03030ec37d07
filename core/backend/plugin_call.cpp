#include "backend/plugin_call.hpp"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <initializer_list>
#include <memory>

namespace khub {
namespace {

std::atomic<bool> reports_crashes{false};
thread_local const PluginCall* call_of_thread = nullptr;
/// For a crash in a thread that the plugin started.
std::atomic<const PluginCall*> latest_call{nullptr};

/// Where the handler runs, so that it can report an overflow of this thread's own stack.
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
    // A plugin's `exit(0)` must not pass for the command's success.
    std::atexit([] {
        if (call_of_thread != nullptr) {
            call_of_thread->report("called `exit`");
            std::_Exit(EXIT_FAILURE);
        }
    });
}

}  // namespace khub
