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
        /// The lock has no build for it, but the hub has: see `fix`.
        update,
        blocked,
        /// The lock has no build for it, and the hub was not asked or did not answer.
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
    /// As far as the cache knows.
    bool is_yanked = false;
};

std::string_view to_string(KernelFit::State state);

struct KernelStatus {
    /// Without its builds.
    Release release;
    bool direct = false;
    /// One for each target.
    std::vector<KernelFit> fits;
    /// What importing it gives here; absent without an environment, and with `--target`.
    std::optional<LinkState> link;
};

struct ProjectStatus {
    /// Why the lock is out of date; nothing if it is not.
    Strings outdated;
    Strings targets;
    std::vector<KernelStatus> kernels;
    /// What kept the hub from answering, if it was asked.
    std::optional<Error> hub_failure;
};

/// How the lock suits the project's targets, or this machine if it has none. With `--target` it is
/// about those machines, and asks the hub about what does not fit. It changes no file of the
/// project.
ProjectStatus project_status(Services& services, const Project& project);

}  // namespace khub
