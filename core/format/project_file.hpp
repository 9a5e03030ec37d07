#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/value.hpp"
#include "format/spec.hpp"

namespace khub {

/// The parts of a project's dependency that decide which release is locked.
struct Request {
    /// `owner/name`, or a bare name that may be an alias.
    std::string name;
    VersionRange versions;
    std::optional<std::string> revision;
    /// A range over tags, such as `>=0.0.2`. khub does not resolve these, so only an existing pin
    /// can satisfy one.
    std::optional<std::string> tag_range;
    /// Names of the project's targets, in lower case and sorted. Empty means every machine.
    Strings targets;
    /// A predicate, or null.
    Value when;
    /// If set, builds are chosen for this backend instead of the machine's default backend.
    std::optional<std::string> backend;

    /// `acme/gelu@2`, `gelu@>=2,<4`, `acme/gelu@rev:main`.
    [[nodiscard]] std::string to_string() const;
    /// Compares requests, ignoring the letter case of the name.
    [[nodiscard]] bool same_as(const Request& other) const;
};

/// An entry of a project's dependencies.
struct ProjectDependency : Request {
    std::optional<std::string> hub;
    /// Whether the kernel also stands in for the Python package that the catalog names.
    bool alias = false;
    /// Whether the entry comes from `[tool.kernels.dependencies]` instead of khub's own table.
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
    /// Both lists are sorted by name, ignoring letter case.
    std::vector<ProjectDependency> dependencies;
    std::vector<ProjectTarget> targets;

    /// `tables` is all of `khub.toml`, or `[tool.khub]`; `kernels_table` is
    /// `[tool.kernels.dependencies]`. Either may be nullptr. Throws `Errc::invalid_input`.
    static ProjectFile read(const Value* tables, const Value* kernels_table);

    /// Both lookups ignore letter case.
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

/// Throws `Errc::invalid_input` if `name` has characters that would make `--target NAME` look like
/// a tag or an override.
void require_valid_target_name(std::string_view name);

}  // namespace khub
