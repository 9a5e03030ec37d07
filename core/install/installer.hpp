#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "environment/link.hpp"
#include "format/release.hpp"
#include "install/linking.hpp"
#include "install/this_machine.hpp"
#include "store/store.hpp"

namespace khub {

struct InstallOptions {
    /// `cache` or `copy`; without it, `KHUB_LINK_MODE`, else `cache`.
    std::optional<std::string> link_mode;
    bool no_link = false;
    /// Links into an environment that is neither virtual nor conda's.
    bool system = false;
    bool no_link_check = false;
    /// Runs pip or uv for missing `python-depends`.
    bool with_deps = false;

    /// `link_mode`, else the variable.
    [[nodiscard]] std::optional<std::string> link_mode_asked_for() const;
    [[nodiscard]] bool must_copy() const { return !no_link && link_mode_asked_for() == "copy"; }
    /// Why nothing is linked into the destination's environment, as a clause; empty if it is.
    [[nodiscard]] std::string no_link_reason(const Destination& destination) const;
};

struct SpecInstallOptions {
    InstallOptions common;
    /// Asks the hub, even if an installation satisfies the spec.
    bool upgrade = false;
    /// Also links the Python package that the catalog says the kernel stands in for.
    bool alias = false;
};

/// Installs what was asked for, then its dependencies, and returns them in that order. Links are
/// made only after every build is in the store. Warnings go to the reporter.
std::vector<InstalledKernel> install_specs(Services& services, const std::vector<Spec>& specs,
                                           const Destination& destination,
                                           const SpecInstallOptions& options);

/// A release that a lock pins. Its builds' hashes and signers, where given, are enforced; whatever
/// is left out is taken from the verified files.
struct PinnedKernel {
    const Release* release = nullptr;
    std::optional<std::string> hub_name;
    /// For `Link::names`.
    Strings names;
    bool alias = false;
};

struct PinnedInstall {
    std::vector<PinnedKernel> kernels;
    /// The release that answers a `kernel_depends` entry. If it gives nullptr, the hub is asked.
    std::function<const Release*(const Requirement&)> find_dependency;
    /// For `Link::owners`.
    std::string owner;
    /// Keeps the builds from `gc`.
    BuildUse use;
};

/// Like `install_specs`. With nothing to do it opens no socket, hashes nothing and writes nothing.
std::vector<InstalledKernel> install_pinned(Services& services, const PinnedInstall& request,
                                            const Destination& destination,
                                            const InstallOptions& options);

}  // namespace khub
