#pragma once

#include <compare>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace khub {

/// The namespace of a kernel that is named without one.
inline constexpr std::string_view default_owner = "kernels-community";

/// `owner/name`. Parsing enforces the Hub's naming rules, so an id is safe in URLs and file names.
class RepoId {
public:
    RepoId() = default;

    /// Throws `Errc::invalid_input`.
    static RepoId parse(std::string_view text);
    /// Whether `text` may be an owner or a name.
    static bool is_valid_part(std::string_view text);

    [[nodiscard]] const std::string& owner() const { return owner_; }
    [[nodiscard]] const std::string& name() const { return name_; }
    [[nodiscard]] std::string to_string() const { return owner_ + "/" + name_; }
    /// Compares ids ignoring letter case, as the Hub does.
    [[nodiscard]] bool same_as(const RepoId& other) const;

    friend auto operator<=>(const RepoId&, const RepoId&) = default;

private:
    std::string owner_;
    std::string name_;
};

/// The name that a kernel is imported by: `flash_attn2` for `flash-attn2`.
std::string python_name(std::string_view kernel_name);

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

/// A kernel's repository, never an alias, and which release of it is wanted.
struct Requirement {
    RepoId repo;
    VersionRange versions;
    /// A branch, tag or commit. If this is set, `versions` is empty.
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

/// Exactly 40 lower-case hex digits, or 64.
bool is_commit_id(std::string_view text);
/// Throws `Errc::invalid_input` unless `text` is a valid git ref name. Such a name is also a safe
/// relative path.
void require_valid_revision(std::string_view text);

}  // namespace khub
