#pragma once

#include <vector>

#include "select/ranking.hpp"
#include "source/services.hpp"

namespace khub {

struct Probe;

/// How far a plan looks into builds, beyond their names and metadata.
enum class Effort {
    /// Checks only the signatures that a hub gave, so that the answer is the same on every machine.
    portable,
    /// Also examines builds on disk and reuses earlier results. Nothing is downloaded.
    read,
    /// The builds are brought into the store.
    fetch,
};

/// A machine to install for.
struct Destination {
    Machine machine;
    /// The environment to check and link into; nullptr if none exists or matches the target.
    const PythonEnvironment* python = nullptr;
    /// Why `python` is nullptr, as a clause.
    std::string no_python_reason;
    Effort effort = Effort::read;
    /// True for this machine, false for a machine that a target describes.
    bool is_probed = false;
};

/// Probes the named backend, or else all backends. Warns about each unusable backend.
std::vector<Probe> probe_devices(Services& services, const std::optional<std::string>& backend);
/// Gives the machine the environment's Python and frameworks.
void describe_environment(Machine& machine, const PythonEnvironment& python);
/// How the environment differs from what a target names, as a clause; empty if it does not.
std::string environment_mismatch(const Machine& machine, const PythonEnvironment& python);

/// A destination for each `--target`, or else this machine, probed.
std::vector<Destination> find_destinations(Services& services, Effort effort = Effort::read);
/// Like `find_destinations`, but throws `Errc::usage` for more than one `--target`.
Destination find_destination(Services& services, Effort effort = Effort::read);

/// The same destination, with builds chosen for another of its backends.
Destination with_backend(Services& services, Destination destination, const std::string& backend);

/// The destination for one of a project's targets. Imports and symbols are checked in the local
/// environment only if that environment matches the target.
Destination destination_for_target(Services& services, Machine machine, Effort effort);

/// The machine for a project's target. It is the same on every host: it uses no probe and no
/// environment, and defaults to x86_64 Linux. Throws `Errc::invalid_input` unless the targets name
/// a framework, and a toolkit if the backend has one.
Machine portable_machine(const Backends& backends, const std::vector<Target>& targets);

}  // namespace khub
