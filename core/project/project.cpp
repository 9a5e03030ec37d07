#include "project/project.hpp"

#include "base/json.hpp"
#include "settings/settings.hpp"
#include "source/services.hpp"
#include "target/target_parser.hpp"

namespace khub {
namespace {

const Value* unless_null(const Value& value) {
    return value.is_null() ? nullptr : &value;
}

/// A project asks for one release of each kernel. If `kernels.lock` has several, the lower versions
/// must be other kernels' dependencies.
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
    // Store the content of `@file`, so that the lock goes out of date when the file changes.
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

std::optional<Lock> Project::read_lock() const {
    const fs::path path = lock_path();
    const auto text = read_file_if_exists(path);
    return text ? std::optional(Lock::parse(*text, path.native())) : std::nullopt;
}

std::optional<KernelsLock> Project::read_kernels_lock() const {
    const fs::path path = kernels_lock_path();
    const auto text = read_file_if_exists(path);
    return text ? std::optional(KernelsLock::parse(*text, path.native())) : std::nullopt;
}

std::vector<std::optional<std::string>> Project::hubs_of(const Lock& lock) const {
    const LockIndex index(lock);
    std::map<const LockedKernel*, std::optional<std::string>> hubs;
    // Direct dependencies go first, so that they keep their own hub even if other kernels need
    // them.
    for (const bool through_others : {false, true}) {
        for (const ProjectDependency& dependency : file_.dependencies) {
            if (const LockedKernel* root = index.kernel_for(dependency.name)) {
                for (const LockedKernel* kernel :
                     through_others ? index.closure_of(*root) : std::vector{root}) {
                    hubs.emplace(kernel, dependency.hub);
                }
            }
        }
    }
    std::vector<std::optional<std::string>> in_order;
    for (const LockedKernel& kernel : lock.kernels) {
        in_order.push_back(hubs[&kernel]);
    }
    return in_order;
}

}  // namespace khub
