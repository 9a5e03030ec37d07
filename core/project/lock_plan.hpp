#pragma once

#include <map>
#include <string>
#include <vector>

#include "format/project_file.hpp"
#include "install/build_checker.hpp"
#include "install/this_machine.hpp"
#include "project/project.hpp"

namespace khub {

/// A project's targets, each parsed on first use. Not thread-safe.
class Fleet {
public:
    Fleet(Services& services, std::vector<ProjectTarget> targets)
        : services_(&services), targets_(std::move(targets)) {}

    /// Throws `Errc::invalid_input` for a target that is invalid or names no framework.
    std::vector<Machine> machines();
    /// Whether a dependency applies to a machine. Its `when` must not be `no` there, and the
    /// machine must be one of its `targets` or share a target's backend and arch. An unknown arch
    /// matches any.
    bool applies(const Request& request, const Machine& machine);

private:
    const Machine& machine_of(const std::string& name);

    Services* services_;
    std::vector<ProjectTarget> targets_;
    std::map<std::string, Machine> machines_;
};

/// A project's destinations, followed by a copy of them for each backend that a dependency names.
class BackendViews {
public:
    BackendViews(Services& services, std::vector<Destination> destinations,
                 const std::vector<const Request*>& requests);

    [[nodiscard]] const std::vector<Destination>& all() const { return all_; }
    /// How many destinations were given.
    [[nodiscard]] std::size_t count() const { return count_; }
    /// The index in `all` of the destination's copy for this dependency's backend.
    [[nodiscard]] std::size_t view_for(const Request& request, std::size_t destination) const;
    [[nodiscard]] std::size_t destination_of(std::size_t view) const { return view % count_; }

private:
    std::vector<Destination> all_;
    std::size_t count_;
    /// For each backend, the index in `all_` of its first view.
    std::map<std::string, std::size_t> starts_;
};

struct FetchedBuild {
    Store store;
    std::shared_ptr<const Finding> finding;
};

/// Plans the builds of a lock. The project and the lock must outlive this object.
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
    /// Like `plan_for_machines`, but throws for a refused dependency, naming the machine.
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
    /// The locked kernel for each of the project's dependencies, keyed by its requirement.
    std::map<std::string, const LockedKernel*> roots_;
};

/// The machines that a command about a project is for: each `--target`, else the lock's targets,
/// else this machine.
std::vector<Destination> project_destinations(Services& services, const Lock& lock, Effort effort);

/// What keeps the project's builds from `khub cache gc`.
BuildUse use_by(const Project& project);

}  // namespace khub
