#include "project/dependencies.hpp"

#include <algorithm>

#include "environment/alias.hpp"
#include "format/toml_editor.hpp"
#include "install/spec_planner.hpp"

namespace khub {
namespace {

/// Changes to a project's files, kept in memory until `save`. Holds the lock from `guard_project`.
class ProjectEdit {
public:
    /// A folder without a project file gets a `khub.toml` with the dependencies that its
    /// `kernels.lock` implies.
    ProjectEdit(Services& services, fs::path folder);

    /// The project with the changes so far.
    [[nodiscard]] Project project() const;

    /// Adds the entry, or replaces it in place. If the project has only
    /// `[tool.kernels.dependencies]`, a plain major version goes there so that the `kernels`
    /// package sees it too.
    void set_dependency(const ProjectDependency& dependency);
    void erase_dependency(const std::string& name);
    void set_target(const std::string& name, const Value& spec);
    void erase_target(const std::string& name);

    /// Forgets the changes so far.
    void discard();
    /// Replays the changes on the files as they are now, which keeps edits that someone saved
    /// meanwhile. If those edits changed the project, `lock` would not match, so this throws and
    /// writes nothing.
    void save(const Lock& lock) const;

private:
    struct Document {
        Document(std::string_view text, const fs::path& file) : editor(text, file) {}

        /// A null value erases the entry.
        void set(const Strings& path, const Value& value);

        TomlEditor editor;
        std::vector<std::pair<Strings, Value>> changes;
    };

    /// A table in one of the files.
    struct Place {
        Document* document = nullptr;
        Strings path;

        /// The path of an entry, with its key as the file spells it.
        [[nodiscard]] Strings path_of(const std::string& name) const;
        [[nodiscard]] const Value* find(const std::string& name) const;
        [[nodiscard]] bool exists() const;
        void set(const std::string& name, const Value& value) const;
    };

    Place own_table(const std::string& name);
    Place kernels_table();
    void require_same_project() const;

    fs::path folder_;
    std::optional<FileLock> guard_;
    /// The project as it was when the guard was taken.
    std::optional<ProjectSource> source_;
    std::optional<Document> pyproject_;
    /// Absent if the project lives in `pyproject.toml`.
    std::optional<Document> khub_;
};

constexpr std::string_view own_file = "khub.toml";
constexpr std::string_view python_file = "pyproject.toml";

Value copy_of(const Value* value) {
    return value != nullptr ? *value : Value();
}

void ProjectEdit::Document::set(const Strings& path, const Value& value) {
    editor.set(path, value);
    changes.emplace_back(path, value);
}

Strings ProjectEdit::Place::path_of(const std::string& name) const {
    Strings entry = path;
    entry.push_back(name);
    if (const Value* table = document->editor.find(path)) {
        for (const Value& member : table->members()) {
            entry.back() = to_lower(member.key()) == to_lower(name) ? member.key() : entry.back();
        }
    }
    return entry;
}

const Value* ProjectEdit::Place::find(const std::string& name) const {
    return exists() ? document->editor.find(path_of(name)) : nullptr;
}

bool ProjectEdit::Place::exists() const {
    return document != nullptr && document->editor.find(path) != nullptr;
}

void ProjectEdit::Place::set(const std::string& name, const Value& value) const {
    if (document != nullptr) {
        document->set(path_of(name), value);
    }
}

ProjectEdit::ProjectEdit(Services& services, fs::path folder)
    : folder_(std::move(folder)),
      guard_(guard_project(services, folder_)),
      source_(ProjectSource::open(folder_)) {
    discard();
}

void ProjectEdit::require_same_project() const {
    if (const auto now = ProjectSource::open(folder_); now != source_) {
        const bool is_theirs = now && source_ && now->kernels_table != source_->kernels_table;
        const fs::path file = is_theirs ? folder_ / python_file : (now ? now : source_)->file;
        throw Error(
            Errc::failure,
            fmt::format("`{}` was changed while khub ran, so khub saved nothing", file.string()))
            .with_hint("run the command again");
    }
}

void ProjectEdit::discard() {
    const bool is_in_pyproject = source_ && source_->file.filename() == python_file;
    if (is_in_pyproject || (source_ && !source_->kernels_table.is_null())) {
        pyproject_.emplace(read_file(folder_ / python_file), folder_ / python_file);
    }
    if (!is_in_pyproject) {
        khub_.emplace(source_ ? read_file(source_->file) : "", folder_ / own_file);
    }
    require_same_project();
    if (!source_) {
        const Project implied = Project::open(folder_);
        for (const ProjectDependency& dependency : implied.file().dependencies) {
            set_dependency(dependency);
        }
    }
}

Project ProjectEdit::project() const {
    return Project(ProjectSource{
        folder_, folder_ / (khub_ ? own_file : python_file),
        khub_ ? khub_->editor.document() : copy_of(pyproject_->editor.find({"tool", "khub"})),
        pyproject_ ? copy_of(pyproject_->editor.find({"tool", "kernels", "dependencies"}))
                   : Value()});
}

ProjectEdit::Place ProjectEdit::own_table(const std::string& name) {
    return khub_ ? Place{&*khub_, {name}} : Place{&*pyproject_, {"tool", "khub", name}};
}

ProjectEdit::Place ProjectEdit::kernels_table() {
    return {pyproject_ ? &*pyproject_ : nullptr, {"tool", "kernels", "dependencies"}};
}

void ProjectEdit::set_dependency(const ProjectDependency& dependency) {
    const std::string& name = dependency.name;
    const Place own = own_table("dependencies");
    const Place theirs = kernels_table();
    Value value = write_dependency(dependency);
    const Value* old = own.find(name);
    const bool is_theirs = theirs.find(name) != nullptr;
    const bool has_only_theirs = theirs.exists() && !own.exists();
    if (old == nullptr && value.is_integer() && (is_theirs || has_only_theirs)) {
        theirs.set(name, value);
        return;
    }
    if (old != nullptr && old->is_object() && !value.is_object()) {
        value = Value::object({{"version", value}});
    }
    own.set(name, value);
    // `[tool.kernels.dependencies]` must not contradict the new entry, and can hold only a major
    // version.
    if (const auto version = dependency.versions.exact(); is_theirs && version) {
        theirs.set(name, *version);
    } else if (is_theirs) {
        theirs.set(name, nullptr);
    }
}

void ProjectEdit::erase_dependency(const std::string& name) {
    own_table("dependencies").set(name, nullptr);
    kernels_table().set(name, nullptr);
}

void ProjectEdit::set_target(const std::string& name, const Value& spec) {
    own_table("targets").set(name, spec);
}

void ProjectEdit::erase_target(const std::string& name) {
    own_table("targets").set(name, nullptr);
}

void ProjectEdit::save(const Lock& lock) const {
    FileTexts texts;
    for (const auto& [name, document] : {std::pair(own_file, &khub_), {python_file, &pyproject_}}) {
        if (!*document) {
            continue;
        }
        const auto text = read_file_if_exists(folder_ / name);
        TomlEditor editor(text.value_or(""), folder_ / name);
        for (const auto& [path, value] : (*document)->changes) {
            editor.set(path, value);
        }
        if (text != editor.text()) {
            texts.emplace_back(folder_ / name, editor.text());
        }
    }
    require_same_project();
    save_lock(project(), lock, std::move(texts));
}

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

/// The `--hub` name to write in a dependency: only a hub that the project defines and that is not
/// its default.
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

/// An existing dependency keeps the settings that the command does not mention.
ProjectDependency dependency_for(Services& services, const Project& project, const Spec& spec,
                                 const AddOptions& options) {
    const Requirement requirement = requirement_of(services, spec);
    show_alias_note(services, spec);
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
    if (options.backend) {
        dependency.backend = options.backend;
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

/// Gives a new dependency its real id. It also gets the locked version if it named no version or
/// was redirected.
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

/// A project may be edited on a machine that cannot run it, so a missing build can be just a
/// warning.
SyncResult sync_after_add(Services& services, const Project& project, const Lock& lock,
                          const AddOptions& options) {
    try {
        return sync_lock(services, project, lock, {LockMode::frozen, false, options.install});
    } catch (const Error& error) {
        error.rethrow_unless(Errc::no_matching_build);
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
        // The chosen version is saved in the project. Without targets, it must fit this machine.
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

    // Redo the edits, because a dependency's final form decides which table it goes in.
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
    // A target from a file or JSON is copied into the project, so that the project is
    // self-contained.
    if (spec.starts_with('@')) {
        const std::string file = spec.substr(1);
        edit.set_target(name, parse_json(read_file(file, max_target_bytes), file));
    } else {
        edit.set_target(name, trim(spec).starts_with('{') ? parse_json(spec, "SPEC") : Value(spec));
    }
    try {
        return save(edit, lock_edit(services, edit));
    } catch (const Error& error) {
        // If the argument is at fault, throw its own error, not one that cites a line of a file
        // that was never written.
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
