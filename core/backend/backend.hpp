#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/files.hpp"
#include "base/value.hpp"
#include "base/verdict.hpp"
#include "format/metadata.hpp"
#include "target/kind.hpp"
#include "target/target.hpp"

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

/// The best device code that a build has for a target, from best to worst.
enum class CodeMatch {
    native,
    /// The build does not say what it has, or the target does not say what it is.
    unknown,
    /// Machine code for a whole family, such as `gfx11-generic`.
    generic,
    /// Code that the driver compiles first, such as PTX.
    jit,
};

/// A plugin's answer to "does this build run on this target?".
struct Fit {
    /// Topics: `arch`, `driver`, `glibc`, `glibcxx`, `macos`, `toolkit`, `device`.
    Judgement judgement;
    CodeMatch code = CodeMatch::unknown;
    /// What the target left out and was taken to be new enough: `the driver supports CUDA 13.0`.
    Strings assumptions;
};

/// A plugin's answer after it has seen a build's files.
struct InstallPlan {
    /// `no` refuses the build. A reason with the topic `label` says that the name or the metadata
    /// is false; any other, that the build is honest and does not run here.
    Judgement judgement;
    /// The build's own library, relative to its folder; absent without compiled code.
    std::optional<std::string> library;
    /// The sonames of the vendor's runtime libraries that must be loadable first.
    Strings needs_first;
    /// The sonames that the driver brings, whose absence on a machine with no device is no fault.
    Strings driver_libraries;
    /// The device code that is really in the files; absent when they hold none that can be read.
    std::optional<Strings> archs;
    /// Those of `archs` that have only code which the driver must compile.
    Strings without_machine_code;
};

/// One loaded plugin. Any thread may call it. An error in the plugin is thrown as an `Error`.
class Backend {
public:
    /// Loads `khub-backend-NAME.so`, and checks its ABI version and its description.
    Backend(std::string name, fs::path path);

    [[nodiscard]] const std::string& name() const { return name_; }
    [[nodiscard]] const fs::path& path() const { return path_; }
    /// Its answer to `describe`, read and as it came.
    [[nodiscard]] const TargetKind& kind() const { return kind_; }
    [[nodiscard]] const Value& description() const { return description_; }

    /// Judges archs, the driver and the floors; not the name's machine, framework or toolkit rule,
    /// nor `needs.predicate`. `target` is of this kind. The CPU's plugin, given a target's host,
    /// judges the glibc floor of any backend's build; `Backends::judge` asks both.
    [[nodiscard]] Fit judge(std::string_view variant, const BuildNeeds& needs,
                            const Target& target) const;
    /// The same for a library without a name or metadata, by its answer to `inspect`, or by one of
    /// the `parts` of that.
    [[nodiscard]] Judgement judge_library(const Value& inspection, const Target& target) const;
    /// Looks at the build's verified files in `folder`, and changes nothing. `imported` names the
    /// libraries there that importing it is known to load.
    [[nodiscard]] InstallPlan install(std::string_view variant, const BuildNeeds& needs,
                                      const fs::path& folder, const Target& target,
                                      const Strings& imported = {}) const;

    /// These give nothing when the plugin answers "unsupported".
    [[nodiscard]] std::optional<Value> inspect(const Value& request) const;
    [[nodiscard]] std::optional<Value> toolchain(const Value& request) const;
    [[nodiscard]] std::optional<Value> call(const char* call_name, const Value& request) const;

private:
    std::string name_;
    fs::path path_;
    char* (*call_)(const char*, const char*) = nullptr;
    void (*free_)(char*) = nullptr;
    Value description_;
    TargetKind kind_;
};

/// Reads what a plugin answered: nothing for "unsupported". Throws the error that it reports, or
/// `Errc::failure` for text that is no answer.
std::optional<Value> read_answer(std::string_view text, std::string_view backend,
                                 std::string_view call_name);

}  // namespace khub
