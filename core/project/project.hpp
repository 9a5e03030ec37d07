#pragma once

#include <optional>
#include <string>

#include "base/files.hpp"
#include "format/kernels_lock.hpp"
#include "format/lock.hpp"
#include "format/project_file.hpp"

namespace khub {

class Services;
struct ProjectSource;

/// A project on disk: its folder, what it asks for, and its lock files.
class Project {
public:
    /// Finds the project in or above the working folder. A lone `kernels.lock` counts as a project.
    static std::optional<Project> find(Services& services);
    /// Like `find`, but throws `Errc::usage` if there is no project.
    static Project require(Services& services);
    /// Reads the project in exactly this folder. If there is none, returns an empty project.
    static Project open(const fs::path& folder);
    explicit Project(const ProjectSource& source);

    [[nodiscard]] const fs::path& folder() const { return folder_; }
    [[nodiscard]] const ProjectFile& file() const { return file_; }

    [[nodiscard]] fs::path lock_path() const { return folder_ / lock_file_name; }
    [[nodiscard]] fs::path kernels_lock_path() const { return folder_ / kernels_lock_file_name; }
    /// Nothing if the file is absent. The lock may be out of date.
    [[nodiscard]] std::optional<Lock> read_lock() const;
    [[nodiscard]] std::optional<KernelsLock> read_kernels_lock() const;

    /// For each locked kernel, the `hub` of the dependency that led to it; nothing for the default
    /// hub.
    [[nodiscard]] std::vector<std::optional<std::string>> hubs_of(const Lock& lock) const;

private:
    Project() = default;

    fs::path folder_;
    ProjectFile file_;
};

enum class LockMode {
    /// Creates or refreshes the lock if needed.
    refresh,
    /// `--locked`: a missing or outdated lock is `Errc::lock_outdated`.
    locked,
    /// `--frozen`: takes the lock as it is; a missing one is `Errc::lock_outdated`.
    frozen,
};

/// The lock to use for the project. If there is no `khub.lock` and `kernels.lock` pins every
/// dependency, the lock is derived from `kernels.lock` and no project file is written.
Lock current_lock(Services& services, const Project& project, LockMode mode);

}  // namespace khub
