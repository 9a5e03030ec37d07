#include "backend/plugin_call.hpp"

#include <unistd.h>

#include <csignal>
#include <cstring>
#include <initializer_list>

namespace khub {
namespace {

thread_local const char* running_plugin = nullptr;
thread_local const char* running_call = nullptr;

void name_plugin_and_end(int signal) {
    if (running_plugin != nullptr) {
        for (const char* part : {"error: the plugin `", running_plugin, "` crashed in `",
                                 running_call, "`\n\nhint: tell its maker, or remove it\n"}) {
            [[maybe_unused]] const auto written = write(STDERR_FILENO, part, std::strlen(part));
        }
    }
    std::signal(signal, SIG_DFL);
    std::raise(signal);
}

}  // namespace

PluginCall::PluginCall(const char* plugin, const char* call) {
    running_call = call;
    running_plugin = plugin;
}

PluginCall::~PluginCall() {
    running_plugin = nullptr;
}

void PluginCall::report_crashes() {
    for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT}) {
        std::signal(signal, name_plugin_and_end);
    }
}

}  // namespace khub
