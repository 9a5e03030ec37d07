#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "resolve/ranking.hpp"

namespace khub {

class Backends;

struct HostPlatform {
    std::string machine;
    std::string os;
};

HostPlatform this_platform();

/// Sets an attribute unless the target has it.
void set_default(Target& target, std::string_view name, Value value);
/// A discrete one if there is any; nullptr if there are only CPUs.
const Target* first_accelerator(const std::vector<Target>& targets);

/// The machine of one backend among `targets`, whose last resort is a device that says nothing.
Machine machine_of(const Backends& backends, const std::string& backend,
                   const std::vector<Target>& targets, const HostPlatform& platform);

/// `Backends::judge`, for the resolver.
FitJudge plugin_judge(const Backends& backends);

}  // namespace khub
