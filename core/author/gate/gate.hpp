#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "base/value.hpp"
#include "base/version.hpp"
#include "store/local_builds.hpp"

namespace khub {

class Services;
struct KernelSource;

struct GateProblem {
    enum class Severity { warning, error };

    Severity severity = Severity::error;
    /// The rule that was broken, such as `archs` or `manylinux`; docs/binaries.md lists them.
    std::string rule;
    /// Empty for a problem of the whole release.
    std::string variant;
    std::string message;

    /// `VARIANT: MESSAGE`.
    [[nodiscard]] std::string to_string() const;
    /// `{"severity", "rule", "variant", "message"}`.
    [[nodiscard]] Value to_value() const;
};

/// What a build's libraries say about themselves.
struct MeasuredBuild {
    /// For `BuildNeeds::floors`.
    Floors floors;
    /// For `BuildNeeds::archs`; absent when there is no device code that can be read.
    std::optional<Strings> archs;
    /// For `BuildNeeds::without_machine_code`.
    Strings without_machine_code;
};

struct GateReport {
    /// Makes every problem that is added an error.
    bool strict = false;
    std::vector<GateProblem> problems;
    /// By variant.
    std::map<std::string, MeasuredBuild> measured;

    void add(GateProblem problem);
    /// Gives the warnings to `reporter`. Then, if there are errors, throws `Errc::publish_check`
    /// with a note for each.
    void enforce(Reporter& reporter) const;
};

/// Compares every label of every build with its bytes, and with `source` unless that is null.
/// Pass the builds as they were found: absent metadata or digests are no problem. Nothing is
/// written, and a malformed library is a problem, not an exception.
GateReport check_builds(const LocalBuilds& builds, const KernelSource* source, Services& services,
                        bool strict);

/// For `khub build`: the rule `links` alone, on the build in `folder`. Its warnings go to the
/// reporter, and its errors are `Errc::link_check`.
void require_loadable(const fs::path& folder, const KernelSource& source, Services& services);

/// The builds on one version branch of a hub.
struct PublishedRelease {
    /// 0 also for a branch that is no version's.
    int version = 0;
    /// From a variant to its files, relative to its folder.
    std::map<std::string, Strings> files;
    /// Fetches one of those files. Several threads may call it at once.
    std::function<std::string(const std::string& variant, const std::string& path)> read;
};

/// Adds what publishing `builds` as major `version` would break: the public API and the signatures
/// of operations, against the branch that they join; and the platforms of the nearest lower major.
/// Either release is null when there is none, and `previous` needs no `read`.
void compare_with_published(GateReport& report, const LocalBuilds& builds,
                            const KernelSource* source, int version,
                            const PublishedRelease* current, const PublishedRelease* previous);

/// Adds the devices and systems that published builds serve and their successors in `builds` do
/// not. `report` has measured the builds. Either release is null when there is none.
void check_narrowing(GateReport& report, const LocalBuilds& builds, const KernelSource* source,
                     Services& services, const PublishedRelease* current,
                     const PublishedRelease* previous);

}  // namespace khub
