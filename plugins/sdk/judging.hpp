#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/floors.hpp"
#include "base/value.hpp"
#include "base/verdict.hpp"
#include "base/version.hpp"

namespace khub::plugin {

/// The `build` of a request to `judge` or `install`.
struct OfferedBuild {
    explicit OfferedBuild(const Value& request);

    std::string variant;
    bool compiled = true;
    /// Empty without compiled code.
    std::string machine;
    std::optional<Version> toolkit;
    /// Empty when the build does not say.
    Strings archs;
    Floors floors;
};

/// An answer to `judge` in the making.
struct Assessment {
    Judgement judgement;
    /// `native`, `generic` or `jit`; empty when unknown.
    std::string code;
    Strings assumptions;

    /// Adds what holds when the target names no device or the build no archs. True if both do, and
    /// the caller is left to compare them.
    bool can_compare_archs(const OfferedBuild& build, const std::optional<std::string>& arch,
                           std::string_view device_noun);
    /// Adds the reason why no arch of the build runs on `arch`.
    void refuse_archs(const OfferedBuild& build, std::string_view arch);
    /// Adds that khub cannot tell whether code for any of `listed` runs on `arch`.
    void doubt_archs(const Strings& listed, std::string_view arch);
    /// Compares the build's floors with the libraries and the system of `host`.
    void judge_floors(const OfferedBuild& build, const Value& host);

    [[nodiscard]] Value to_answer() const;
};

std::optional<Version> version_in(const Value& target, std::string_view attribute);
/// The target's host, which is the target itself for a CPU.
const Value& host_of(const Value& target);

}  // namespace khub::plugin
