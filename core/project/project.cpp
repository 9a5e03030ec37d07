#include "project/project.hpp"

#include <algorithm>

#include "base/json.hpp"
#include "install/services.hpp"
#include "settings/project_source.hpp"
#include "target/target_parser.hpp"

namespace khub {
namespace {

const Value* unless_null(const Value& value) {
    return value.is_null() ? nullptr : &value;
}

/// A project asks for one release of a kernel. Where `kernels.lock` has several, the lower ones
/// can only be there for other kernels.
std::vector<ProjectDependency> implied_dependencies(const KernelsLock& lock) {
    std::vector<ProjectDependency> dependencies;
    for (const KernelsPin& pin : lock.pins) {
        if (lock.find({pin.repo, {}, {}}) == &pin) {
            ProjectDependency& dependency = dependencies.emplace_back();
            dependency.name = pin.repo.to_string();
            dependency.versions =
                pin.version ? VersionRange::exactly(*pin.version) : VersionRange();
            dependency.revision = pin.revision;
        }
    }
    return dependencies;
}

}  // namespace

Project::Project(const ProjectSource& source)
    : folder_(source.folder),
      file_(ProjectFile::read(unless_null(source.tables), unless_null(source.kernels_table))) {
    // The lock holds what `@file` said, so that it notices when that changes.
    for (ProjectTarget& target : file_.targets) {
        if (target.spec.is_string() && target.spec.as_string().starts_with('@')) {
            const std::string name = target.spec.as_string().substr(1);
            target.spec = to_json(parse_json(read_file(folder_ / name, max_target_bytes), name));
        }
    }
}

Project Project::open(const fs::path& folder) {
    if (const auto source = ProjectSource::open(folder)) {
        return Project(*source);
    }
    Project project;
    project.folder_ = folder;
    if (const auto lock = project.read_kernels_lock()) {
        project.file_.dependencies = implied_dependencies(*lock);
    }
    return project;
}

std::optional<Project> Project::find(Services& services) {
    const Settings& settings = services.settings();
    const auto& source = settings.project();
    for (fs::path place = settings.working_folder();; place = place.parent_path()) {
        if (source && source->folder == place) {
            return Project(*source);
        }
        if (is_file(place / kernels_lock_file_name)) {
            return open(place);
        }
        if (place == place.parent_path()) {
            return std::nullopt;
        }
    }
}

Project Project::require(Services& services) {
    if (auto project = find(services)) {
        return std::move(*project);
    }
    throw Error(Errc::usage, "there is no project in `" +
                                 services.settings().working_folder().string() + "` or above it")
        .with_note(
            "a project has a `khub.toml`, a `pyproject.toml` with `[tool.khub]` or "
            "`[tool.kernels.dependencies]`, or a `kernels.lock`")
        .with_hint("start one with `khub add SPEC`");
}

std::optional<Lock> Project::read_lock(const Lock::VariantFilter& wanted) const {
    const fs::path path = lock_path();
    const auto text = read_file_if_exists(path);
    return text ? std::optional(Lock::parse(*text, path.native(), wanted)) : std::nullopt;
}

std::optional<KernelsLock> Project::read_kernels_lock() const {
    const fs::path path = kernels_lock_path();
    const auto text = read_file_if_exists(path);
    return text ? std::optional(KernelsLock::parse(*text, path.native())) : std::nullopt;
}

std::optional<std::string> Project::hub_of(const Lock& lock, const LockedKernel& kernel) const {
    const auto& dependencies = file_.dependencies;
    if (std::ranges::none_of(dependencies, [](const auto& one) { return one.hub.has_value(); })) {
        return std::nullopt;
    }
    const std::string label = kernel.release.to_string();
    Strings names;
    for (const LockedRequest& locked : lock.requests) {
        if (locked.kernel == label) {
            names.push_back(to_lower(locked.request.name));
        }
    }
    for (const ProjectDependency& dependency : dependencies) {
        if (contains(names, to_lower(dependency.name))) {
            return dependency.hub;
        }
    }
    for (const ProjectDependency& dependency : dependencies) {
        if (const LockedKernel* root = lock.kernel_for(dependency.name)) {
            const auto closure = lock.closure_of(*root);
            if (std::ranges::find(closure, &kernel) != closure.end()) {
                return dependency.hub;
            }
        }
    }
    return std::nullopt;
}

}  // namespace khub
