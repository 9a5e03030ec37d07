#pragma once

#include <functional>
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
    /// Copies the files below `source`, without bytecode, and lists them beside the copy.
    void copy_tree(const fs::path& source, const fs::path& relative);
    /// Takes over a copy that the installed package already has.
    void keep_tree(const fs::path& relative);

    /// Adds a module beside the package whose import imports the package. Pickles name a kernel's
    /// classes by the module `name`, which a fresh process must be able to find.
    void add_finder_module(std::string name) { finder_module_ = std::move(name); }

    /// Has type checkers read the package's names from `sources`, which is absolute or starts in
    /// the site folder. `init_source` is the `__init__.py` there.
    void show_sources(fs::path sources, const std::string& init_source);

    /// Replaces whatever has the module's name. The package never appears without its metadata.
    /// `in_place` replaces file by file, in the order of writing, and leaves all other files.
    void commit(bool in_place = false);

private:
    /// Returns its files, relative to the package.
    [[nodiscard]] Strings write_metadata(const fs::path& info) const;

    fs::path site_;
    SiteDistribution distribution_;
    TempDir staging_;
    std::string finder_module_;
    fs::path sources_;
    Strings files_;
    Strings kept_files_;
    /// The files that stay as they are written, and so can be listed with their hashes.
    Strings fixed_files_;
};

/// A field of a distribution's `RECORD`.
std::string csv_field(const std::string& text);

/// The module `name.py` that `add_finder_module` writes.
std::string finder_module_text(const std::string& package);

/// Changes whenever the Python code that `StagedPackage` writes does.
std::string loader_identity();

/// In a package, and beside each copy of a build: the files' sizes, times and hashes.
inline constexpr std::string_view file_list_name = "khub-files";

/// What differs from the file list in `folder`, as a clause, or empty. Unless `hash_all` is set,
/// only a file whose time changed is hashed. What was found is saved where that is allowed.
std::string listed_files_damage(const fs::path& folder, bool hash_all = false);
/// The same for a package's loader and metadata.
std::string package_damage(const fs::path& location, const SiteDistribution& distribution,
                           bool hash_all = false);
bool is_khub_metadata(const fs::path& info);
/// Whether pip or the like has installed a real package over one that khub wrote.
bool is_overwritten(const fs::path& location);

/// What a new package `module` in the link folder would replace, hide or be hidden by. `is_ours`
/// says whether what lies at a place may be replaced.
std::optional<fs::path> find_occupant(const PythonEnvironment& environment,
                                      const std::string& module,
                                      const std::function<bool(const fs::path&)>& is_ours);
/// A package or module of the install folder, which Python prefers to a link of that name.
std::optional<fs::path> find_hiding_module(const fs::path& install_folder,
                                           const std::string& module);

/// The installed distributions that have files in this folder of a site folder.
Strings distributions_in(const fs::path& package);

/// Keeps other khub processes from changing this site folder.
std::optional<FileLock> lock_site(const fs::path& site);

/// Removes a package from sight in one step.
void remove_package(const fs::path& location);
/// Moves a package, and then the metadata of its distribution `name`, to another site folder. What
/// an interrupted run has moved already is left as it is.
void move_package(const fs::path& location, std::string_view name, const fs::path& destination);
/// Removes each `NAME-*.dist-info` that khub wrote, except `keep`. `entries` lists the site folder.
void remove_metadata(const fs::path& site, const Strings& entries, std::string_view name,
                     std::string_view keep = {});

}  // namespace khub
