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

/// What was measured from a build's libraries.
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

/// Compares each build's name and metadata with its files, and with `source` unless that is null.
/// Pass the builds as they were found: missing metadata or digests are accepted. Nothing is
/// written, and a malformed library is reported as a problem, not thrown.
GateReport check_builds(const LocalBuilds& builds, const KernelSource* source, Services& services,
                        bool strict);

/// For `khub build`: applies only the rule `links` to the build in `folder`. Reports its warnings,
/// and throws `Errc::link_check` for its errors.
void require_loadable(const fs::path& folder, const KernelSource& source, Services& services);

/// The builds on one version branch of a hub.
struct PublishedRelease {
    /// Also 0 if the branch is not a version branch.
    int version = 0;
    /// Each variant's files, relative to the variant's folder.
    std::map<std::string, Strings> files;
    /// Fetches one of those files. Several threads may call it at once.
    std::function<std::string(const std::string& variant, const std::string& path)> read;
};

/// Reports what publishing `builds` as major `version` would break. The public API and the
/// operations' signatures are compared with `current`, the branch that the builds join. The
/// platforms are compared with `previous`, the nearest lower major, which needs no `read`. Either
/// release may be null.
void compare_with_published(GateReport& report, const LocalBuilds& builds,
                            const KernelSource* source, int version,
                            const PublishedRelease* current, const PublishedRelease* previous);

/// Reports devices and systems that published builds support and their successors in `builds` do
/// not. `report` must already hold the builds' measurements. Either release may be null.
void check_narrowing(GateReport& report, const LocalBuilds& builds, const KernelSource* source,
                     Services& services, const PublishedRelease* current,
                     const PublishedRelease* previous);

}  // namespace khub
