#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/value.hpp"
#include "format/spec.hpp"

namespace khub {

/// What a dependency asks for: all that decides which release is locked, and nothing else.
struct Request {
    /// `owner/name`, or a bare name that may be an alias.
    std::string name;
    VersionRange versions;
    std::optional<std::string> revision;
    /// A range over tags, such as `>=0.0.2`. Only an existing pin can answer it.
    std::optional<std::string> tag_range;
    /// Names of the project's targets, in lower case and sorted. Empty means every machine.
    Strings targets;
    /// A predicate, or null.
    Value when;
    /// Its builds are chosen for this backend of a machine, whichever the machine's own is.
    std::optional<std::string> backend;

    /// `acme/gelu@2`, `gelu@>=2,<4`, `acme/gelu@rev:main`.
    [[nodiscard]] std::string to_string() const;
    /// Equality, but for the letter case of the name.
    [[nodiscard]] bool same_as(const Request& other) const;
};

/// An entry of a project's dependencies.
struct ProjectDependency : Request {
    std::optional<std::string> hub;
    /// Whether the kernel also stands in for the Python package that the catalog names.
    bool alias = false;
    /// It is listed in `[tool.kernels.dependencies]`, and not in khub's own table.
    bool from_kernels_table = false;
};

/// An entry of a project's `[targets]`.
struct ProjectTarget {
    std::string name;
    /// A string or a table, as written.
    Value spec;
};

/// The tables of a project that locking reads.
struct ProjectFile {
    /// Both are sorted by name, without regard to letter case.
    std::vector<ProjectDependency> dependencies;
    std::vector<ProjectTarget> targets;

    /// `tables` is all of `khub.toml`, or `[tool.khub]`; `kernels_table` is
    /// `[tool.kernels.dependencies]`. Either may be nullptr. Throws `Errc::invalid_input`.
    static ProjectFile read(const Value* tables, const Value* kernels_table);

    /// Both ignore letter case.
    [[nodiscard]] const ProjectDependency* find_dependency(std::string_view name) const;
    [[nodiscard]] const ProjectTarget* find_target(std::string_view name) const;
    [[nodiscard]] Strings target_names() const;
};

/// Reads the keys `version`, `revision`, `targets`, `when` and `backend` of a table.
Request read_request(std::string name, const Value& table);
/// The table that `read_request` reads.
Value write_request(const Request& request);
/// The shortest value that states a dependency in a project file: `2`, `">=2"` or a table.
Value write_dependency(const ProjectDependency& dependency);

/// Throws `Errc::invalid_input` unless `name` can be told from a tag and from overrides in
/// `--target`.
void require_valid_target_name(std::string_view name);

}  // namespace khub
