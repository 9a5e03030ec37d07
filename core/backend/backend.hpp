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

/// While this object lives, the current thread is marked as running a plugin's code.
class PluginCall {
public:
    PluginCall(const char* plugin, const char* call);
    PluginCall(const PluginCall&) = delete;
    PluginCall& operator=(const PluginCall&) = delete;
    ~PluginCall();

    /// From now on, a crash or an `exit` inside a plugin call prints the plugin's name on stderr
    /// before the process ends. Only programs should call this: a library must not take over its
    /// host's signal handlers.
    static void report_crashes();

private:
    void report(const char* event) const;

    const char* plugin_;
    const char* call_;
};

/// The best device code that a build has for a target, from best to worst.
enum class CodeMatch {
    native,
    /// The build does not list its archs, or the target does not state its arch.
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
    /// What was assumed because the target did not state it: `the driver supports CUDA 13.0`.
    Strings assumptions;
};

/// A plugin's answer after it has seen a build's files.
struct InstallPlan {
    /// `no` refuses the build. A reason with the topic `label` means that the build's name or
    /// metadata is false. Any other topic means that the build is labelled correctly but does not
    /// run here.
    Judgement judgement;
    /// The build's own library, relative to its folder; absent without compiled code.
    std::optional<std::string> library;
    /// The sonames of the vendor's runtime libraries that must be loadable first.
    Strings needs_first;
    /// The sonames that come with the driver. They may be missing on a machine with no device.
    Strings driver_libraries;
    /// The archs of the device code found in the files. Absent if no device code could be read.
    std::optional<Strings> archs;
    /// The entries of `archs` that have only code for the driver to compile, such as PTX.
    Strings without_machine_code;
};

/// One loaded plugin. Any thread may call it. An error in the plugin is thrown as an `Error`.
class Backend {
public:
    /// Loads `khub-backend-NAME.so`, and checks its ABI version and its description.
    Backend(std::string name, fs::path path);

    [[nodiscard]] const std::string& name() const { return name_; }
    [[nodiscard]] const fs::path& path() const { return path_; }
    /// The plugin's answer to `describe`: parsed in `kind`, and raw in `description`.
    [[nodiscard]] const TargetKind& kind() const { return kind_; }
    [[nodiscard]] const Value& description() const { return description_; }

    /// Judges the archs, the driver and the floors, but not the variant name's machine, framework
    /// or toolkit, nor `needs.predicate`. `target` must be of this plugin's kind. The glibc floor
    /// of any build is judged by the CPU plugin, given the target's host; `Backends::judge` asks
    /// both plugins.
    [[nodiscard]] Fit judge(std::string_view variant, const BuildNeeds& needs,
                            const Target& target) const;
    /// Like `judge`, for a library that has no variant name or metadata. `inspection` is the
    /// plugin's answer to `inspect`, or one of that answer's `parts`.
    [[nodiscard]] Judgement judge_library(const Value& inspection, const Target& target) const;
    /// Examines the build's verified files in `folder`, and changes nothing. `imported` names the
    /// libraries in `folder` that importing the build is known to load.
    [[nodiscard]] InstallPlan install(std::string_view variant, const BuildNeeds& needs,
                                      const fs::path& folder, const Target& target,
                                      const Strings& imported = {}) const;

    /// These return nothing when the plugin answers "unsupported".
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

/// Parses a plugin's answer, and returns nothing for "unsupported". Throws the error that the
/// plugin reports, or `Errc::failure` if the answer is malformed.
std::optional<Value> read_answer(std::string_view text, std::string_view backend,
                                 std::string_view call_name);

}  // namespace khub
