#pragma once

#include <map>
#include <string>
#include <vector>

#include "format/project_file.hpp"
#include "install/this_machine.hpp"

namespace khub {

/// A project's targets. Each is read when it is first needed, by one thread.
class Fleet {
public:
    Fleet(Services& services, std::vector<ProjectTarget> targets)
        : services_(&services), targets_(std::move(targets)) {}

    /// Throws `Errc::invalid_input` for a target that is bad, or that leaves out its framework.
    std::vector<Machine> machines();
    /// Whether a machine gets a dependency: its `when` is not `no` there, and the machine is one of
    /// its `targets`, or has the backend and the arch of one. An arch that is unknown may match.
    bool applies(const Request& request, const Machine& machine);

private:
    const Machine& machine_of(const std::string& name);

    Services* services_;
    std::vector<ProjectTarget> targets_;
    std::map<std::string, Machine> machines_;
};

}  // namespace khub
