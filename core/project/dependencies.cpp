#include "project/dependencies.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/json.hpp"
#include "catalog/catalog.hpp"
#include "environment/alias.hpp"
#include "project/project_edit.hpp"
#include "target/target_parser.hpp"

#include "install/spec_planner.hpp"

namespace khub {
namespace {

fs::path project_or_working_folder(Services& services) {
    const auto project = Project::find(services);
    return project ? project->folder() : services.settings().working_folder();
}

Lock lock_edit(Services& services, const ProjectEdit& edit, const LockOptions& options = {}) {
    const Project project = edit.project();
    const std::optional<Lock> previous = project.read_lock();
    return make_lock(services, project, previous ? &*previous : nullptr, options).lock;
}

EditResult save(const ProjectEdit& edit, const Lock& lock) {
    EditResult result{changes_on_disk(edit.project(), lock), {}};
    edit.save(lock);
    return result;
}

/// `--hub NAME` is written down if the project defines that name, and it is not its default.
std::optional<std::string> hub_to_record(const Settings& settings) {
    const auto& chosen = settings.options().hub;
    if (!chosen || !settings.project() || settings.project()->tables.is_null()) {
        return std::nullopt;
    }
    const Value& tables = settings.project()->tables;
    for (const Value& hub : tables.members_or_empty("hubs")) {
        if (to_lower(hub.key()) == to_lower(*chosen) &&
            to_lower(tables.optional_string("hub").value_or("")) != to_lower(*chosen)) {
            return hub.key();
        }
    }
    return std::nullopt;
}

/// A dependency that is there already keeps what the command does not mention.
ProjectDependency dependency_for(Services& services, const Project& project, const Spec& spec,
                                 const AddOptions& options) {
    const Requirement requirement = requirement_of(services, spec);
    const ProjectDependency* existing = find_dependency(services, project, spec.name);
    ProjectDependency dependency = existing != nullptr ? *existing : ProjectDependency();
    if (existing == nullptr) {
        dependency.name = requirement.repo.to_string();
    }
    if (spec.revision || !spec.versions.is_any()) {
        dependency.versions = spec.versions;
        dependency.revision = spec.revision;
        dependency.tag_range.reset();
    }
    for (const std::string& target : options.targets) {
        add_unique(dependency.targets, to_lower(target));
    }
    std::sort(dependency.targets.begin(), dependency.targets.end());
    if (const auto hub = services.flags().hub ? hub_to_record(services.settings()) : std::nullopt) {
        dependency.hub = hub;
    }
    if (options.alias) {
        require_stand_in(services.catalog(), requirement.repo);
        dependency.alias = true;
    }
    return dependency;
}

bool leaves_version_open(const Request& request) {
    return request.versions.is_any() && !request.revision && !request.tag_range;
}

/// A new dependency is written with its real id, and with the version that it was given if it
/// named none or a redirect took it elsewhere.
ProjectDependency as_locked(ProjectDependency dependency, const Release& release) {
    const bool has_moved = !RepoId::parse(dependency.name).same_as(release.repo);
    if (leaves_version_open(dependency) || has_moved) {
        dependency.versions =
            release.version ? VersionRange::exactly(*release.version) : VersionRange();
        dependency.revision = release.version ? std::nullopt : std::optional(release.revision);
    }
    dependency.name = release.repo.to_string();
    return dependency;
}

/// The machine that edits a project need not be one that runs it.
SyncResult sync_after_add(Services& services, const Project& project, const Lock& lock,
                          const AddOptions& options) {
    try {
        return sync_lock(services, project, lock, {LockMode::frozen, false, options.install});
    } catch (const Error& error) {
        if (error.code() != Errc::no_matching_build) {
            throw;
        }
        if (project.file().targets.empty() &&
            find_destinations(services).front().machine.has_framework()) {
            throw error.with_note("with `--no-sync` it is added without being installed here");
        }
        services.reporter().warning("nothing was installed here: " + error.message());
        return {};
    }
}

}  // namespace

EditResult add_dependencies(Services& services, const std::vector<Spec>& specs,
                            const AddOptions& options) {
    ProjectEdit edit(services, project_or_working_folder(services));
    const Project before = edit.project();
    LockOptions locking{.install = options.install};
    locking.accept_signer_change = options.accept_signer_change;
    for (const Spec& spec : specs) {
        const ProjectDependency dependency =
            dependency_for(services, edit.project(), spec, options);
        edit.set_dependency(dependency);
        // The version is written down, so this machine may choose it where no target does.
        if (options.sync && before.file().targets.empty() && leaves_version_open(dependency) &&
            before.file().find_dependency(dependency.name) == nullptr) {
            Destination here = find_destinations(services, Effort::fetch).front();
            if (here.machine.has_framework()) {
                locking.here = std::move(here);
                locking.must_fit_here.push_back(dependency.name);
            }
        }
    }
    const Lock draft = lock_edit(services, edit, locking);

    // Entered again from the start, so that each lands in the table that its final form belongs in.
    const Project drafted = edit.project();
    edit.discard();
    for (const ProjectDependency& dependency : drafted.file().dependencies) {
        const ProjectDependency* old = before.file().find_dependency(dependency.name);
        if (old == nullptr) {
            edit.set_dependency(
                as_locked(dependency, LockIndex(draft).kernel_for(dependency.name)->release));
        } else if (write_dependency(*old) != write_dependency(dependency)) {
            edit.set_dependency(dependency);
        }
    }
    const Project project = edit.project();
    const Lock lock = make_lock(services, project, &draft).lock;
    SyncResult synced =
        options.sync ? sync_after_add(services, project, lock, options) : SyncResult();
    EditResult result = save(edit, lock);
    result.synced = std::move(synced);
    return result;
}

EditResult remove_dependencies(Services& services, const Strings& names, bool unlink) {
    ProjectEdit edit(services, Project::require(services).folder());
    const Project before = edit.project();
    for (const std::string& name : names) {
        const std::string kernel = Spec::parse(name).name;
        if (find_dependency(services, before, kernel) == nullptr) {
            Strings known;
            for (const ProjectDependency& dependency : before.file().dependencies) {
                known.push_back(dependency.name);
            }
            throw Error(Errc::usage, fmt::format("`{}` is not a dependency of this project", name))
                .with_note(known.empty() ? "it has none" : "it has " + join(known, ", "))
                .with_hint(suggest_kernel(kernel, known));
        }
        // One kernel may be listed twice: by an alias, and by its id for the `kernels` package.
        const RepoId repo = requirement_of(services, Spec::parse(kernel)).repo;
        for (const ProjectDependency& dependency : before.file().dependencies) {
            if (requirement_of(services, dependency).repo.same_as(repo)) {
                edit.erase_dependency(dependency.name);
            }
        }
    }
    const Lock lock = lock_edit(services, edit);
    EditResult result = save(edit, lock);
    if (unlink) {
        result.synced.unlinked = unlink_unlocked(services, before, lock);
    }
    return result;
}

EditResult add_target(Services& services, const std::string& name, const std::string& spec) {
    require_valid_target_name(name);
    ProjectEdit edit(services, project_or_working_folder(services));
    // What a file or JSON says is written out, so that the project needs nothing else.
    if (spec.starts_with('@')) {
        const std::string file = spec.substr(1);
        edit.set_target(name, parse_json(read_file(file, max_target_bytes), file));
    } else {
        edit.set_target(name, trim(spec).starts_with('{') ? parse_json(spec, "SPEC") : Value(spec));
    }
    try {
        return save(edit, lock_edit(services, edit));
    } catch (const Error& error) {
        // A mistake in the argument is not to be blamed on a line of a file that was never written.
        if (error.code() == Errc::invalid_input) {
            static_cast<void>(services.target_parser().parse(spec));
        }
        throw;
    }
}

EditResult remove_target(Services& services, const std::string& name) {
    ProjectEdit edit(services, Project::require(services).folder());
    const Project project = edit.project();
    if (project.file().find_target(name) == nullptr) {
        throw Error(Errc::usage, fmt::format("`{}` is not a target of this project", name))
            .with_hint(did_you_mean(name, project.file().target_names()));
    }
    for (ProjectDependency dependency : project.file().dependencies) {
        if (std::erase(dependency.targets, to_lower(name)) == 0) {
            continue;
        }
        // With no `targets` left it would go to every machine.
        if (dependency.targets.empty()) {
            throw Error(Errc::usage,
                        fmt::format("`{}` is limited to the target `{}`", dependency.name, name))
                .with_hint(
                    fmt::format("run `khub remove {0}` first, or give it another target with "
                                "`khub add {0} --target NAME`",
                                dependency.name));
        }
        edit.set_dependency(dependency);
    }
    edit.erase_target(name);
    return save(edit, lock_edit(services, edit));
}

}  // namespace khub
