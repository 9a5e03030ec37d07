#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "target/target.hpp"

namespace khub {

enum class ProbeStatus {
    present,
    /// No such hardware is visible.
    absent,
    /// There is hardware or a driver that does not work, or the plugin crashed or hung.
    unusable,
};

std::string_view to_string(ProbeStatus status);

/// What one backend found on this machine.
struct Probe {
    std::string backend;
    ProbeStatus status = ProbeStatus::absent;
    /// The visible devices, in the runtime's order, each with this machine's CPU as its host.
    /// Empty unless `present`. An integrated GPU has `integrated` set to true.
    std::vector<Target> devices;
    /// Why there is none; beside devices, why some others cannot be used. May be empty.
    std::string reason;
    /// What to do about it. May be empty.
    std::string fix;
};

}  // namespace khub
