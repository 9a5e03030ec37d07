#pragma once

#include <vector>

#include "install/services.hpp"
#include "select/ranking.hpp"

namespace khub {

/// A machine to install for.
struct Destination {
    Machine machine;
    /// The environment to check and link; nullptr if there is none, or it is not the target's.
    const PythonEnvironment* python = nullptr;
    /// Why `python` is nullptr, as a clause.
    std::string no_python_reason;
};

/// One for each `--target`, or else this machine, probed.
std::vector<Destination> find_destinations(Services& services);
/// The same, but several `--target` are `Errc::usage`.
Destination find_destination(Services& services);

/// The machine of a project's target, the same wherever it is asked for: no probe, no environment,
/// and x86_64 Linux by default. Throws `Errc::invalid_input` unless the targets name a framework,
/// and its toolkit where the backend has one.
Machine portable_machine(const Backends& backends, const std::vector<Target>& targets);

}  // namespace khub
