#include "project/lock_plan.hpp"

#include <algorithm>

#include "backend/backends.hpp"
#include "catalog/catalog.hpp"
#include "project/locking.hpp"
#include "select/refusal.hpp"
#include "source/hub_source.hpp"
#include "source/local_sources.hpp"
#include "target/predicate.hpp"
#include "target/target_parser.hpp"

namespace khub {
namespace {

/// The arch without feature flags: `gfx942` for `gfx942:xnack-`. A CPU's arch is its `machine`.
std::optional<std::string> arch_of(const Machine& machine, const Target& device) {
    const auto arch = device.string(machine.kind.is_host ? "machine" : "arch");
    return arch ? std::optional(split(*arch, ':').front()) : std::nullopt;
}

bool is_like(const Machine& machine, const Machine& target) {
    if (machine.kind.name != target.kind.name) {
        return false;
    }
    for (const Target& device : machine.devices) {
        for (const Target& other : target.devices) {
            const auto ours = arch_of(machine, device);
            const auto theirs = arch_of(target, other);
            if (!ours || !theirs || ours == theirs) {
                return true;
            }
        }
    }
    return false;
}

std::vector<const Request*> requests_of(const Lock& lock) {
    std::vector<const Request*> requests;
    requests.reserve(lock.requests.size());
    for (const LockedRequest& locked : lock.requests) {
        requests.push_back(&locked.request);
    }
    return requests;
}

}  // namespace

BackendViews::BackendViews(Services& services, std::vector<Destination> destinations,
                           const std::vector<const Request*>& requests)
    : all_(std::move(destinations)), count_(all_.size()) {
    for (const Request* request : requests) {
        if (!request->backend || !starts_.emplace(*request->backend, all_.size()).second) {
            continue;
        }
        try {
            static_cast<void>(services.backends().require(*request->backend));
        } catch (const Error& error) {
            throw error.with_context(fmt::format("the `backend` of `{}`", request->name));
        }
        for (std::size_t at = 0; at < count_; ++at) {
            all_.push_back(with_backend(services, all_[at], *request->backend));
        }
    }
}

std::size_t BackendViews::view_for(const Request& request, std::size_t destination) const {
    const bool is_own = !request.backend || all_[destination].machine.kind.name == request.backend;
    return destination + (is_own ? 0 : starts_.at(*request.backend));
}

const Machine& Fleet::machine_of(const std::string& name) {
    const std::string key = to_lower(name);
    if (const auto known = machines_.find(key); known != machines_.end()) {
        return known->second;
    }
    Value named = Value::object();
    std::string spelling = name;
    for (const ProjectTarget& target : targets_) {
        named.set(target.name, target.spec);
        spelling = to_lower(target.name) == key ? target.name : spelling;
    }
    try {
        const Backends& backends = services_->backends();
        const TargetParser parser(backends, services_->catalog().tags(), std::move(named));
        return machines_.emplace(key, portable_machine(backends, parser.parse(spelling)))
            .first->second;
    } catch (const Error& error) {
        throw error.with_context(fmt::format("the project's target `{}`", spelling));
    }
}

std::vector<Machine> Fleet::machines() {
    std::vector<Machine> all;
    for (const ProjectTarget& target : targets_) {
        all.emplace_back(machine_of(target.name)).name = target.name;
    }
    return all;
}

bool Fleet::applies(const Request& request, const Machine& machine) {
    if (!request.when.is_null()) {
        const Predicate when = Predicate::parse(request.when);
        const std::vector<Target>& devices = machine.devices;
        if (std::ranges::all_of(devices, [&](const Target& device) {
                return when.evaluate_hardware(device).verdict() == Verdict::no;
            })) {
            return false;
        }
    }
    if (request.targets.empty()) {
        return true;
    }
    // Two targets may differ only in their Torch, so a machine that is a project target matches by
    // name only.
    const std::string base = to_lower(machine.name);
    if (std::ranges::any_of(
            targets_, [&](const ProjectTarget& target) { return to_lower(target.name) == base; })) {
        return contains(request.targets, base);
    }
    return std::ranges::any_of(request.targets, [&](const std::string& name) {
        return is_like(machine, machine_of(name));
    });
}

LockPlanner::LockPlanner(Services& services, const Project& project, const Lock& lock,
                         std::vector<Destination> destinations, const InstallOptions& options)
    : views(services, std::move(destinations), requests_of(lock)),
      planner(make_planner(services, views.all(), {options, use_by(project), Effort::fetch})),
      services_(services),
      project_(project),
      lock_(lock),
      index_(lock) {}

WantedKernel LockPlanner::wanted(const LockedRequest& locked, std::size_t machine) {
    const Requirement requirement = requirement_of(services_, locked.request);
    roots_[requirement.to_string()] = index_.kernel_for(locked.request.name);
    const auto find_pin = [this](const Requirement& asked) {
        const auto root = roots_.find(asked.to_string());
        const LockedKernel* kernel = root != roots_.end() ? root->second : index_.kernel_for(asked);
        if (kernel == nullptr) {
            throw Error(Errc::integrity,
                        fmt::format("a locked build depends on `{}`, which the lock leaves out",
                                    asked.to_string()))
                .with_hint("restore the lock from version control, or run `khub update`");
        }
        return KnownRelease{kernel->release};
    };
    // With `--frozen`, the dependency may no longer be in the project file.
    const ProjectDependency* dependency = project_.file().find_dependency(locked.request.name);
    const auto hub = services_.hub_source(dependency != nullptr ? dependency->hub : std::nullopt);
    return {requirement,
            {planner.add(std::make_shared<LockSource>("lock for " + hub->id(), hub->store(),
                                                      hub.get(), find_pin, true))},
            {machine}};
}

Plan LockPlanner::plan_for_machines() {
    Fleet fleet(services_, lock_.targets);
    wants.clear();
    planner.request.kernels.clear();
    for (std::size_t machine = 0; machine < views.count(); ++machine) {
        for (const LockedRequest& locked : lock_.requests) {
            if (fleet.applies(locked.request, views.all()[machine].machine)) {
                wants.push_back({&locked, machine});
                planner.request.kernels.push_back(
                    wanted(locked, views.view_for(locked.request, machine)));
            }
        }
    }
    return planner.plan();
}

Plan LockPlanner::require_plan_for_machines() {
    Plan plan = plan_for_machines();
    for (const Answer& answer : plan.answers) {
        const Choice& choice = plan.outcome(answer);
        if (!answer.refused) {
            continue;
        }
        const std::string& machine = plan.machines[choice.machine].name;
        if (const Error error = refusal_error(plan, choice);
            error.code() != Errc::no_matching_build) {
            throw error.code() == Errc::untrusted ? error.with_context(machine) : error;
        }
        const Choice& culprit = plan.culprit_of(choice);
        throw Error(Errc::no_matching_build, fmt::format("the locked `{}` has no build for {}",
                                                         culprit.release().to_string(), machine))
            .with_notes(refusal_lines(plan, culprit).lines)
            .with_hint("run `khub status --target SPEC` to see whether an update would help");
    }
    return plan;
}

std::vector<FetchedBuild> LockPlanner::fetch_everything() {
    planner.request.kernels.clear();
    for (const LockedRequest& locked : lock_.requests) {
        planner.request.kernels.push_back(wanted(locked, any_machine));
    }
    planner.request.all_or_nothing = false;
    const Plan plan = planner.plan();
    planner.request.all_or_nothing = true;
    std::vector<FetchedBuild> fetched;
    for (const Choice& choice : plan.choices) {
        if (choice.failure) {
            throw refusal_error(plan, choice);
        }
        for (const PlannedBuild& build : choice.builds) {
            if (build.is_refused_for(veto_topic::trust)) {
                throw Error(*build.finding->refusal);
            }
            if (build.usable() && build.finding) {
                fetched.push_back({planner.source(choice.source).store(), build.finding});
            } else if (!build.usable()) {
                services_.reporter().warning(
                    fmt::format("leaving out `{}` ({}): {}", choice.release().to_string(),
                                build.variant, build.judgement.texts(Verdict::no).front()));
            }
        }
    }
    return fetched;
}

std::vector<Destination> project_destinations(Services& services, const Lock& lock, Effort effort) {
    if (!services.settings().options().targets.empty() || lock.targets.empty()) {
        return find_destinations(services, effort);
    }
    std::vector<Destination> destinations;
    for (Machine& machine : Fleet(services, lock.targets).machines()) {
        destinations.push_back(destination_for_target(services, std::move(machine), effort));
    }
    return destinations;
}

BuildUse use_by(const Project& project) {
    const bool has_only_theirs =
        !is_file(project.lock_path()) && is_file(project.kernels_lock_path());
    return {BuildUse::Kind::project,
            has_only_theirs ? project.kernels_lock_path() : project.lock_path()};
}

}  // namespace khub
