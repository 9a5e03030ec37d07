#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/verdict.hpp"
#include "project/project.hpp"

#include "install/linking.hpp"

namespace khub {

/// A locked kernel on one target.
struct KernelFit {
    enum class State {
        /// The target does not get this kernel.
        unused,
        fits,
        /// The lock has no build for the target, but the hub does: see `fix`.
        update,
        blocked,
        /// The lock has no build for the target, and the hub was not asked or did not answer.
        unknown,
    };

    State state = State::unused;
    /// For `fits`.
    Verdict verdict = Verdict::no;
    std::string variant;
    Strings reasons;
    /// For `update`: the command, and the release that it would lock.
    std::string fix;
    std::optional<Release> successor;
    /// According to the cached advisories.
    bool is_yanked = false;
};

std::string_view to_string(KernelFit::State state);

struct KernelStatus {
    /// The release without its builds.
    Release release;
    bool direct = false;
    /// One for each target.
    std::vector<KernelFit> fits;
    /// The state of the kernel's link here; absent without an environment, or with `--target`.
    std::optional<LinkState> link;
};

struct ProjectStatus {
    /// Why the lock is out of date; empty if it is current.
    Strings outdated;
    Strings targets;
    std::vector<KernelStatus> kernels;
    /// What kept the hub from answering, if it was asked.
    std::optional<Error> hub_failure;
};

/// How well the lock fits the project's targets, or this machine if there are none. With `--target`
/// it judges those machines and asks the hub about kernels that do not fit. It changes no project
/// file.
ProjectStatus project_status(Services& services, const Project& project);

}  // namespace khub
