#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "format/project_file.hpp"
#include "format/release.hpp"

namespace khub {

inline constexpr std::string_view lock_file_name = "khub.lock";
inline constexpr int lock_format_version = 1;

/// A pinned release. Its builds have no `files`.
struct LockedKernel {
    Release release;
    /// The kernel dependencies, as lower-case specs, that were redirected to this release from
    /// another repository name.
    Strings redirected_from;
};

/// A dependency of the project, and the kernel that was locked for it.
struct LockedRequest {
    Request request;
    /// The `Release::to_string()` of one of the lock's kernels.
    std::string kernel;
};

/// `khub.lock`. It names no hub: it pins content, wherever that comes from.
struct Lock {
    std::vector<ProjectTarget> targets;
    std::vector<LockedRequest> requests;
    /// Includes the kernels that other kernels depend on.
    std::vector<LockedKernel> kernels;

    /// Throws `Errc::invalid_input`.
    static Lock parse(std::string_view text, std::string_view origin);
    /// The text is sorted, so the same lock always gives the same bytes.
    [[nodiscard]] std::string to_text() const;

    /// How the project has changed since this lock was made; nothing if it is up to date.
    [[nodiscard]] Strings differences_from(const ProjectFile& project) const;
};

/// Looks things up in a lock, which must outlive the index and not change. Lookups ignore the
/// letter case of names, and return nullptr for anything that is not locked.
class LockIndex {
public:
    explicit LockIndex(const Lock& lock);

    [[nodiscard]] const LockedRequest* find_request(std::string_view name) const;
    /// The kernel that is locked for the project's dependency `name`.
    [[nodiscard]] const LockedKernel* kernel_for(std::string_view name) const;
    /// The kernel that is locked for one of a build's `kernel_depends`.
    [[nodiscard]] const LockedKernel* kernel_for(const Requirement& dependency) const;
    /// The locked releases of one repository.
    [[nodiscard]] std::vector<const LockedKernel*> kernels_of(const RepoId& repo) const;
    /// `root`, then all that any of its builds depends on, directly or not.
    [[nodiscard]] std::vector<const LockedKernel*> closure_of(const LockedKernel& root) const;

private:
    std::map<std::string, std::pair<const LockedRequest*, const LockedKernel*>> by_name_;
    std::map<std::string, std::vector<const LockedKernel*>> by_repo_;
    std::map<std::string, const LockedKernel*> by_former_spec_;
};

/// Whether the release has the revision, or a version, that `requirement` asks for. The
/// repositories are not compared.
bool is_pin_for(const Release& release, const Requirement& requirement);

/// Throws `Errc::invalid_input` if git left the markers of a merge conflict in `text`.
void refuse_conflict_markers(std::string_view text, std::string_view origin, std::string_view hint);

}  // namespace khub
