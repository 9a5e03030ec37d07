#pragma once

#include <functional>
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
    /// The kernel dependencies, as lower-case specs, that led here under another name.
    Strings redirected_from;
};

/// What the project asked for, and the answer.
struct LockedRequest {
    Request request;
    /// The `Release::to_string()` of one of the lock's kernels.
    std::string kernel;
};

/// `khub.lock`. It names no hub: it pins content, wherever that comes from.
struct Lock {
    std::vector<ProjectTarget> targets;
    std::vector<LockedRequest> requests;
    /// Dependencies of kernels included.
    std::vector<LockedKernel> kernels;

    using VariantFilter = std::function<bool(std::string_view variant)>;

    /// Throws `Errc::invalid_input`. Builds that `wanted` turns down are skipped unread, which
    /// saves most of the time; such a lock must not be written back.
    static Lock parse(std::string_view text, std::string_view origin,
                      const VariantFilter& wanted = {});
    /// Sorted, so the same lock gives the same bytes.
    [[nodiscard]] std::string to_text() const;

    /// These give nullptr for what is not locked, and ignore the letter case of names.
    [[nodiscard]] const LockedRequest* find_request(std::string_view name) const;
    /// The kernel that answers the project's dependency `name`.
    [[nodiscard]] const LockedKernel* kernel_for(std::string_view name) const;
    /// The kernel that answers one of a build's `kernel_depends`.
    [[nodiscard]] const LockedKernel* kernel_for(const Requirement& dependency) const;
    /// `root`, then all that any of its builds depends on, directly or not.
    [[nodiscard]] std::vector<const LockedKernel*> closure_of(const LockedKernel& root) const;

    /// How the project has changed since this lock was made; nothing if it is up to date.
    [[nodiscard]] Strings differences_from(const ProjectFile& project) const;
};

/// Whether a release was pinned by the revision, or is of a version, that is required. Its
/// repository is not compared.
bool is_pin_for(const Release& release, const Requirement& requirement);

/// Throws `Errc::invalid_input` if git left the markers of a merge conflict in `text`.
void refuse_conflict_markers(std::string_view text, std::string_view origin, std::string_view hint);

}  // namespace khub
