#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/verdict.hpp"
#include "environment/frameworks.hpp"
#include "format/variant.hpp"
#include "target/kind.hpp"
#include "target/target.hpp"

namespace khub {

/// What a build is chosen for: one backend, and those of its devices that affect the choice.
struct Machine {
    TargetKind kind;
    /// Never empty. Each device has the framework attributes, and a host with `machine` and `os`.
    /// If no device is visible, this holds a placeholder without an `arch`.
    std::vector<Target> devices;
    /// The backend that the installed Torch was built for. Empty if Torch is not installed, or if
    /// the target itself names a Torch version.
    std::string torch_backend;
    /// Why no device is known, if none is.
    std::string no_device_reason;
    /// The name of the project's target, or the `--target` that describes this machine.
    std::string name = "this machine";

    /// `nvidia/h100 (sm_90), Torch 2.13 for cuda 12.8`.
    [[nodiscard]] std::string to_string() const;
    [[nodiscard]] bool has_framework() const;
};

/// Whether the target names Torch, tvm-ffi or MLX.
bool names_a_framework(const Target& target);

/// Filters the devices of one backend: drops duplicates, and drops integrated devices if there is a
/// discrete device.
std::vector<Target> devices_that_count(const std::vector<Target>& devices);

/// Sets an attribute unless the target has it.
void set_default(Target& target, std::string_view name, Value value);
/// The first discrete accelerator, else the first integrated one; nullptr if there are only CPUs.
const Target* first_accelerator(const std::vector<Target>& targets);

/// Makes a machine from the `targets` of one backend. If no target has that backend, the machine
/// gets a placeholder device.
Machine machine_of(const TargetKind& kind, const std::vector<Target>& targets,
                   const HostPlatform& platform);

/// The topics of the reasons that `judge_name` gives.
namespace name_topic {
inline constexpr const char* name = "name";
inline constexpr const char* os = "os";
inline constexpr const char* machine = "machine";
inline constexpr const char* backend = "backend";
inline constexpr const char* python = "python";
/// The machine lacks the build's framework, or its Torch is for another backend.
inline constexpr const char* framework = "framework";
inline constexpr const char* framework_version = "framework-version";
inline constexpr const char* cxx_abi = "cxx-abi";
inline constexpr const char* toolkit = "toolkit-version";
/// Torch is a prerelease, so only resolving the build's symbols can show whether the build fits.
inline constexpr const char* prerelease = "prerelease";
}  // namespace name_topic

/// Whether the variant is for this backend, spelled as its name or as its plugin's short token.
bool is_for_backend(const VariantName& name, const TargetKind& kind);

/// Judges whether a build runs on the machine from the build's name alone.
Judgement judge_name(const VariantName& name, const Machine& machine);

/// False if the name alone rules the build out, so that its metadata need not be read.
bool name_may_fit(std::string_view variant, const Machine& machine);

/// For messages: `Torch`, `tvm-ffi`.
std::string_view framework_title(Framework framework);

/// The machine's version of the framework, as major and minor.
std::optional<Version> framework_version_on(const Machine& machine, Framework framework);

}  // namespace khub
