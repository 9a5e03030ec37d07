#pragma once

#include <vector>

#include "select/ranking.hpp"
#include "source/services.hpp"

namespace khub {

struct Probe;

/// How far a plan looks into builds, beyond their names and metadata.
enum class Effort {
    /// Only at signatures that a hub gave, so that the answer is the same wherever it is made.
    portable,
    /// Also at what is on disk, and at what earlier runs found. Nothing is downloaded.
    read,
    /// The builds are brought into the store.
    fetch,
};

/// A machine to install for.
struct Destination {
    Machine machine;
    /// The environment to check and link; nullptr if there is none, or it is not the target's.
    const PythonEnvironment* python = nullptr;
    /// Why `python` is nullptr, as a clause.
    std::string no_python_reason;
    Effort effort = Effort::read;
    /// Whether it is this machine, and not one that a target describes.
    bool is_probed = false;
};

/// Of every backend, or of the one that is named. It warns of those that are not usable.
std::vector<Probe> probe_devices(Services& services, const std::optional<std::string>& backend);
/// Gives the machine the environment's Python and frameworks.
void describe_environment(Machine& machine, const PythonEnvironment& python);
/// How the environment differs from what a target names, as a clause; empty if it does not.
std::string environment_mismatch(const Machine& machine, const PythonEnvironment& python);

/// One for each `--target`, or else this machine, probed.
std::vector<Destination> find_destinations(Services& services, Effort effort = Effort::read);
/// The same, but several `--target` are `Errc::usage`.
Destination find_destination(Services& services, Effort effort = Effort::read);

/// The same machine, when builds are chosen for another of its backends.
Destination with_backend(Services& services, Destination destination, const std::string& backend);

/// For one of a project's targets: its builds are link-checked here if the environment is like it.
Destination destination_for_target(Services& services, Machine machine, Effort effort);

/// The machine of a project's target, the same wherever it is asked for: no probe, no environment,
/// and x86_64 Linux by default. Throws `Errc::invalid_input` unless the targets name a framework,
/// and its toolkit where the backend has one.
Machine portable_machine(const Backends& backends, const std::vector<Target>& targets);

}  // namespace khub
