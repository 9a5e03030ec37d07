#pragma once

#include <optional>
#include <string>

#include "format/toml_editor.hpp"
#include "project/lock_files.hpp"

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
    void save(const Lock& lock) const;

private:
    /// A table in one of the files.
    struct Place {
        TomlEditor* editor = nullptr;
        Strings path;

        /// The path of an entry, with its key as the file spells it.
        [[nodiscard]] Strings path_of(const std::string& name) const;
        [[nodiscard]] const Value* find(const std::string& name) const;
    };

    Place own_table(const std::string& name);
    Place kernels_table();

    fs::path folder_;
    std::optional<FileLock> guard_;
    std::optional<TomlEditor> pyproject_;
    /// Absent if the project lives in `pyproject.toml`.
    std::optional<TomlEditor> khub_;
};

}  // namespace khub
