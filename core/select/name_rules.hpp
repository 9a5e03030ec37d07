#pragma once

#include <string_view>

#include "base/verdict.hpp"
#include "format/variant.hpp"
#include "select/machine.hpp"

namespace khub {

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
