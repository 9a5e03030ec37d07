#pragma once

namespace khub {

/// Marks this thread as being inside a plugin, for as long as it lives.
class PluginCall {
public:
    PluginCall(const char* plugin, const char* call);
    PluginCall(const PluginCall&) = delete;
    PluginCall& operator=(const PluginCall&) = delete;
    ~PluginCall();

    /// From now on, a crash or an `exit` within a call names the plugin on stderr before it ends
    /// the process. For programs only: a library leaves the signals to its host.
    static void report_crashes();

private:
    void report(const char* event) const;

    const char* plugin_;
    const char* call_;
};

}  // namespace khub
