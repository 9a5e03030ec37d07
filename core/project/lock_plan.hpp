#pragma once

#include <map>
#include <string>
#include <vector>

#include "format/project_file.hpp"
#include "install/build_checker.hpp"
#include "install/this_machine.hpp"
#include "project/project.hpp"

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

/// A project's destinations, followed by each of them once more for every backend that a dependency
/// names.
class BackendViews {
public:
    BackendViews(Services& services, std::vector<Destination> destinations,
                 const std::vector<const Request*>& requests);

    [[nodiscard]] const std::vector<Destination>& all() const { return all_; }
    /// How many destinations were given.
    [[nodiscard]] std::size_t count() const { return count_; }
    /// Where in `all` a destination is as this dependency sees it.
    [[nodiscard]] std::size_t view_for(const Request& request, std::size_t destination) const;
    [[nodiscard]] std::size_t destination_of(std::size_t view) const { return view % count_; }

private:
    std::vector<Destination> all_;
    std::size_t count_;
    /// Where the views of each backend start.
    std::map<std::string, std::size_t> starts_;
};

struct FetchedBuild {
    Store store;
    std::shared_ptr<const Finding> finding;
};

/// Plans the builds of a lock, which with the project must outlive this.
class LockPlanner {
public:
    LockPlanner(Services& services, const Project& project, const Lock& lock,
                std::vector<Destination> destinations, const InstallOptions& options = {});
    LockPlanner(const LockPlanner&) = delete;
    LockPlanner& operator=(const LockPlanner&) = delete;

    /// One of the lock's dependencies on one destination.
    struct Want {
        const LockedRequest* locked = nullptr;
        std::size_t machine = 0;
    };

    /// Plans each dependency for each destination that gets it. `wants` then has one entry for each
    /// of the plan's answers.
    Plan plan_for_machines();
    /// The same, but a dependency that is refused is an error that names the machine.
    Plan require_plan_for_machines();
    /// Fetches every build that the trust policy does not deny, and returns them.
    std::vector<FetchedBuild> fetch_everything();

    /// The plan's machines.
    BackendViews views;
    Planner planner;
    std::vector<Want> wants;

private:
    WantedKernel wanted(const LockedRequest& locked, std::size_t machine);

    Services& services_;
    const Project& project_;
    const Lock& lock_;
    LockIndex index_;
    /// By the requirement of each of the project's dependencies: the kernel that answers it.
    std::map<std::string, const LockedKernel*> roots_;
};

/// The machines that a command about a project is for: each `--target`, else the lock's targets,
/// else this machine.
std::vector<Destination> project_destinations(Services& services, const Lock& lock, Effort effort);

/// What keeps the project's builds from `khub cache gc`.
BuildUse use_by(const Project& project);

}  // namespace khub
