#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/atomic_file.hpp"
#include "base/file_lock.hpp"
#include "environment/file_list.hpp"
#include "environment/python_environment.hpp"

namespace khub {

/// A distribution of one package, which khub writes into a site folder as an installer would.
struct SiteDistribution {
    /// None of these strings contains `-` or `/`.
    std::string module;
    std::string name;
    std::string version;
    std::string summary;

    [[nodiscard]] std::string info_folder() const { return name + "-" + version + ".dist-info"; }
};

/// Assembles a package in a temporary folder, then moves it and its `.dist-info` into place.
class StagedPackage {
public:
    /// The package starts with the loader, and the stub `stubs/STUB.py` as its `__init__.py`.
    StagedPackage(const fs::path& site, SiteDistribution distribution, std::string_view stub);

    void write(const fs::path& relative, std::string_view bytes);
    /// Copies the files below `source`, except bytecode, and writes a file list beside the copy.
    void copy_tree(const fs::path& source, const fs::path& relative);
    /// Keeps a copy of a build that the installed package already has.
    void keep_tree(const fs::path& relative);

    /// Adds the module `name` beside the package; importing it imports the package. Pickles refer
    /// to a kernel's classes through that module name, so a new process must be able to import it.
    void add_finder_module(std::string name) { finder_module_ = std::move(name); }

    /// Makes type checkers read the package's names from the folder `sources`, which is absolute or
    /// relative to the site folder. `init_source` is the text of the `__init__.py` there.
    void show_sources(fs::path sources, const std::string& init_source);

    /// Replaces whatever has the module's name. The package never appears without its metadata.
    /// With `in_place`, files are replaced one by one in the order written, and other files are
    /// kept.
    void commit(bool in_place = false);

private:
    /// Writes the `.dist-info`, and returns its files as paths relative to the package.
    [[nodiscard]] Strings write_metadata(const fs::path& info) const;

    fs::path site_;
    SiteDistribution distribution_;
    TempDir staging_;
    std::string finder_module_;
    fs::path sources_;
    Strings files_;
    Strings kept_files_;
    /// The files that never change after they are written, and so can be listed with their hashes.
    Strings fixed_files_;
};

/// A field of a distribution's `RECORD`.
std::string csv_field(const std::string& text);

/// The text of the module that `add_finder_module` adds.
std::string finder_module_text(const std::string& package);

/// A hash that changes whenever the Python code that `StagedPackage` writes changes.
std::string loader_identity();

/// Like `listed_files_damage`, for a package's loader and metadata.
std::string package_damage(const fs::path& location, const SiteDistribution& distribution,
                           bool hash_all = false);
bool is_khub_metadata(const fs::path& info);
/// Whether pip or the like has installed a real package over one that khub wrote.
bool is_overwritten(const fs::path& location);

/// What a new package `module` in the link folder would replace, hide or be hidden by. `is_ours`
/// says whether the file or folder at a path may be replaced.
std::optional<fs::path> find_occupant(const PythonEnvironment& environment,
                                      const std::string& module,
                                      const std::function<bool(const fs::path&)>& is_ours);
/// A package or module of the install folder, which Python prefers to a link of that name.
std::optional<fs::path> find_hiding_module(const fs::path& install_folder,
                                           const std::string& module);

/// The installed distributions that have files in `package`, a subfolder of a site folder.
Strings distributions_in(const fs::path& package);

/// Keeps other khub processes from changing this site folder.
std::optional<FileLock> lock_site(const fs::path& site);

/// Removes a package by renaming it away first, so that Python never sees it half removed.
void remove_package(const fs::path& location);
/// Moves a package, and then the metadata of its distribution `name`, to another site folder.
/// Anything that an interrupted run has already moved is left alone.
void move_package(const fs::path& location, std::string_view name, const fs::path& destination);
/// Removes each `NAME-*.dist-info` that khub wrote, except `keep`. `entries` lists the site folder.
void remove_metadata(const fs::path& site, const Strings& entries, std::string_view name,
                     std::string_view keep = {});

}  // namespace khub
