#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/atomic_file.hpp"
#include "base/file_lock.hpp"
#include "environment/python_environment.hpp"

namespace khub {

/// A distribution of one package, which khub writes into a site folder as an installer would.
struct SiteDistribution {
    /// None of these has a `-` or a `/`.
    std::string module;
    std::string name;
    std::string version;
    std::string summary;

    [[nodiscard]] std::string info_folder() const { return name + "-" + version + ".dist-info"; }
};

/// Assembles a package out of sight, then puts it and its `.dist-info` in place.
class StagedPackage {
public:
    /// The package starts with the loader, and the stub `stubs/STUB.py` as its `__init__.py`.
    StagedPackage(const fs::path& site, SiteDistribution distribution, std::string_view stub);

    void write(const fs::path& relative, std::string_view bytes);
    /// Copies the files below `source`, without bytecode.
    void copy_tree(const fs::path& source, const fs::path& relative);

    /// Replaces whatever has the module's name. The package never appears without its metadata.
    void commit();

private:
    void write_metadata(const fs::path& info) const;

    fs::path site_;
    SiteDistribution distribution_;
    TempDir staging_;
    Strings files_;
};

/// Changes whenever the Python code that `StagedPackage` writes does.
std::string loader_identity();

/// Whether the metadata and every file of the loader are there.
bool is_package_whole(const fs::path& location, const SiteDistribution& distribution);
bool is_khub_metadata(const fs::path& info);

/// What a new package `module` in the install folder would replace, hide or be hidden by.
/// `is_ours` says that what lies there under that name may be replaced.
std::optional<fs::path> find_occupant(const PythonEnvironment& environment,
                                      const std::string& module, bool is_ours);

/// Clears what killed khub processes left in a site folder, where that is allowed.
void sweep_site(const fs::path& site);

/// Sweeps this site folder, and keeps other khub processes from changing it.
std::optional<FileLock> lock_site(const fs::path& site);

/// Removes a package from sight in one step.
void remove_package(const fs::path& location);
/// Removes each `NAME-*.dist-info` that khub wrote, except `keep`.
void remove_metadata(const fs::path& site, std::string_view name, std::string_view keep = {});

}  // namespace khub
