#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "format/repo_id.hpp"

namespace khub {

/// Allowed major versions: `2`, or comma-joined comparisons such as `>=2,<4`. Empty allows all.
class VersionRange {
public:
    /// Throws `Errc::invalid_input`.
    static VersionRange parse(std::string_view text);
    static VersionRange exactly(int version);

    [[nodiscard]] bool allows(int version) const;
    [[nodiscard]] bool is_any() const { return clauses_.empty(); }
    /// The version, if the range is a single `==`.
    [[nodiscard]] std::optional<int> exact() const;
    /// `2`, `>=2,<4`, or `*`.
    [[nodiscard]] std::string to_string() const;

    friend bool operator==(const VersionRange&, const VersionRange&) = default;

private:
    struct Clause {
        std::string comparison;
        int version = 0;
        friend bool operator==(const Clause&, const Clause&) = default;
    };
    std::vector<Clause> clauses_;
};

/// A kernel by its real id, and which release of it is wanted.
struct Requirement {
    RepoId repo;
    VersionRange versions;
    /// A branch, tag or commit; then `versions` is empty.
    std::optional<std::string> revision;

    /// In the form of a spec.
    [[nodiscard]] std::string to_string() const;
    friend bool operator==(const Requirement&, const Requirement&) = default;
};

/// A kernel as the user typed it: `[owner/]name[@2|@RANGE|@rev:X|RANGE]`, or a folder of builds.
struct Spec {
    /// `owner/name`, a bare name that may be an alias, or the folder.
    std::string name;
    bool is_folder = false;
    VersionRange versions;
    std::optional<std::string> revision;

    /// Throws `Errc::invalid_input`.
    static Spec parse(std::string_view text);
};

/// N for the branch `vN`.
std::optional<int> version_of_branch(std::string_view branch);
std::string branch_of_version(int version);

/// Exactly 40 lower-case hex digits.
bool is_commit_id(std::string_view text);
/// Throws `Errc::invalid_input` unless git allows `text` as a ref's name, which also makes it a
/// safe relative path.
void require_valid_revision(std::string_view text);

}  // namespace khub
