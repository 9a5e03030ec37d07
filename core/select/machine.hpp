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

/// What a build is chosen for: one backend, and the devices of it that count.
struct Machine {
    TargetKind kind;
    /// Never empty. Each carries the frameworks, and a host with `machine` and `os`. Where no
    /// device is visible there is one without an `arch`.
    std::vector<Target> devices;
    /// What Torch was built for; empty where the target names Torch, or there is none.
    std::string torch_backend;
    /// Why no device is known, if none is.
    std::string no_device_reason;
    /// The project's target or the `--target` that describes it.
    std::string name = "this machine";

    /// `nvidia/h100 (sm_90), Torch 2.13 for cuda 12.8`.
    [[nodiscard]] std::string to_string() const;
    [[nodiscard]] bool has_framework() const;
};

/// Torch, tvm-ffi or MLX.
bool names_a_framework(const Target& target);

/// Of the devices of one backend: the distinct ones, without integrated beside discrete ones.
std::vector<Target> devices_that_count(const std::vector<Target>& devices);

/// Sets an attribute unless the target has it.
void set_default(Target& target, std::string_view name, Value value);
/// A discrete one if there is any; nullptr if there are only CPUs.
const Target* first_accelerator(const std::vector<Target>& targets);

/// The machine of one backend among `targets`, whose last resort is a device that says nothing.
Machine machine_of(const TargetKind& kind, const std::vector<Target>& targets,
                   const HostPlatform& platform);

/// The topics of the reasons that a name gives.
namespace name_topic {
inline constexpr const char* name = "name";
inline constexpr const char* os = "os";
inline constexpr const char* machine = "machine";
inline constexpr const char* backend = "backend";
inline constexpr const char* python = "python";
/// The build's framework is not there at all.
inline constexpr const char* framework = "framework";
inline constexpr const char* framework_version = "framework-version";
inline constexpr const char* cxx_abi = "cxx-abi";
inline constexpr const char* toolkit = "toolkit-version";
/// A nightly Torch, about which only the link check can say more.
inline constexpr const char* prerelease = "prerelease";
}  // namespace name_topic

/// Whether the name's backend is this one, by its name or by its plugin's short token.
bool is_for_backend(const VariantName& name, const TargetKind& kind);

/// All that a build's name says about whether it runs.
Judgement judge_name(const VariantName& name, const Machine& machine);

/// False if the name alone rules the build out, so that nothing more of it need be read.
bool name_may_fit(std::string_view variant, const Machine& machine);

/// For messages: `Torch`, `tvm-ffi`.
std::string_view framework_title(Framework framework);

/// The version of a build's framework that the machine has.
std::optional<Version> framework_version_on(const Machine& machine, Framework framework);

}  // namespace khub
