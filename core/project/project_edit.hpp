#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "format/toml_editor.hpp"
#include "project/lock_files.hpp"
#include "settings/project_source.hpp"

namespace khub {

/// Changes to a project's files, kept in memory until `save`. It holds the project's guard.
class ProjectEdit {
public:
    /// A folder without a project file gets a `khub.toml`, with what its `kernels.lock` implies.
    ProjectEdit(Services& services, fs::path folder);

    /// The project with the changes so far.
    [[nodiscard]] Project project() const;

    /// Replaces the entry of this name where it is. A plain major of a project that has only
    /// `[tool.kernels.dependencies]` goes there, so that the `kernels` package sees it too.
    void set_dependency(const ProjectDependency& dependency);
    void erase_dependency(const std::string& name);
    void set_target(const std::string& name, const Value& spec);
    void erase_target(const std::string& name);

    /// Forgets the changes so far.
    void discard();
    /// Makes the changes to the files as they are now, so that what someone saved meanwhile stays.
    /// Throws, and writes nothing, if that changed the project, since `lock` would not match it.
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

}  // namespace khub
