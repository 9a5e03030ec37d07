#pragma once

#include <optional>
#include <string>
#include <vector>

#include "project/fleet.hpp"
#include "project/pin_source.hpp"

namespace khub {

/// How a release, with all that it depends on, suits one machine.
struct ReleaseFit {
    /// The worst among the builds that would be installed.
    Verdict verdict = Verdict::no;
    /// The release's own best build; empty if it has none.
    std::string variant;
    /// Why the verdict is not `yes`.
    Strings reasons;
    /// For a `no`: the release that has no build, which may be a dependency.
    PinPtr culprit;
    /// For a `no`: the smallest change of the machine with which a build would fit; may be empty.
    std::string nearest;
};

ReleaseFit fit_release(Services& services, PinSource& source, const PinPtr& pin,
                       const Machine& machine);

/// A release that no machine could install, because every build is denied or needs one that is.
struct Denial {
    /// The release whose builds are denied, which may be a dependency.
    PinPtr culprit;
    Error error;
};

std::optional<Denial> find_total_denial(Services& services, PinSource& source, const PinPtr& pin);

/// What the hub's releases make of a requirement.
struct VersionChoice {
    /// nullptr if no release fits every machine.
    PinPtr pin;
    /// For each better release: the machines that it leaves out, and why.
    Strings gaps;
    /// A kept pin that stood in the way, and might not if it could move.
    PinPtr obstructing;
    /// Set if a build that the trust policy refuses might have closed a gap.
    std::optional<Error> refusal;
    /// Whether any release had a build that could be locked.
    bool saw_builds = false;
};

/// The highest version that fits every machine. A lower one is taken only if it is a `yes` for the
/// machines that a higher one leaves out.
VersionChoice choose_version(Services& services, PinSource& source, const Requirement& requirement,
                             const std::optional<std::string>& hub_name,
                             const std::vector<NamedMachine>& machines);

}  // namespace khub
