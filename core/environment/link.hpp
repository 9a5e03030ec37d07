#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.hpp"
#include "base/value.hpp"
#include "base/verdict.hpp"
#include "environment/python_environment.hpp"
#include "environment/stamps.hpp"
#include "format/release.hpp"
#include "format/spec.hpp"

namespace khub {

enum class LinkMode {
    /// The link loads the build from the cache.
    cache,
    /// The link holds copies of the build and its dependencies.
    copy,
};

std::string_view to_string(LinkMode mode);
/// Throws `Errc::usage`.
LinkMode parse_link_mode(std::string_view text);

/// A verified build on disk.
struct LinkedBuild {
    RepoId repo;
    std::optional<int> version;
    std::string revision;
    std::string commit;
    std::string variant;
    /// Absolute: the variant's folder in the store, in either link mode.
    fs::path folder;
    /// Libraries to load before the build, as named by the backend's plugin.
    Strings preload;

    /// One of the build's `kernel-depends`.
    struct Dependency {
        /// As the metadata spells it, which is what the kernel's code asks for.
        std::string asked_as;
        /// The `folder` of the build that satisfies the dependency.
        fs::path folder;
        friend bool operator==(const Dependency&, const Dependency&) = default;
    };
    std::vector<Dependency> depends;

    [[nodiscard]] Release release() const { return {repo, version, revision, commit}; }
    friend bool operator==(const LinkedBuild&, const LinkedBuild&) = default;
};

/// The owner of a link that `khub install SPEC` made. Any other owner is a project's folder.
inline constexpr std::string_view plain_install = "install";

/// What makes a kernel importable in one environment: the package `module`, which holds this
/// record and a loader, and the distribution `khub-kernel-NAME`.
struct Link {
    /// The name to import; `make_link` takes it from the repository's name when it is empty.
    std::string module;
    LinkedBuild build;
    /// Every build that `build` depends on, directly or not, so that a link needs no other link.
    std::vector<LinkedBuild> dependencies;
    LinkMode mode = LinkMode::cache;
    Judgement judgement;
    /// False if the kernel is linked only because another kernel depends on it.
    bool direct = true;
    /// `plain_install` and projects' folders.
    Strings owners;
    /// Other names by which `khub.load` finds the kernel: the catalog's aliases and redirected ids.
    Strings names;
    /// The arguments for the `khub install` command that a broken link suggests. Set only if the
    /// kernel's name and version are not enough, as with a folder of builds or `--hub`.
    Strings install_arguments;
    /// The installer's summary of the inputs from which it chose this build.
    std::string fingerprint;
    /// The files that were read to check the build's imports, libraries and symbols.
    Stamps stamps;
    /// Other data that the installer wants to read back, such as the hub and the signer.
    Value details = Value::object();

    /// For a build in the zip layout: its Python files by their paths, for type checkers to read.
    std::map<std::string, std::string> unzipped_sources;

    /// Set by `read_link`: the environment's install folder, where older khubs made their links.
    fs::path install_folder;
    /// Set by `read_link`: the package's folder, and the `loader_identity()` of the loader in it.
    fs::path location;
    std::string loader;
    /// Set by `read_link`: whether the record matches its checksum.
    bool record_is_sound = true;
    /// Set by `read_link` in copy mode: each build's folder, relative to `location`.
    Strings copies;
    /// Set by `read_link`: `INODE:FOLDER` for each owning project. The inode identifies a project
    /// after its folder was renamed.
    Strings owner_marks;
    /// Set by `read_link`: the alias module, such as `flash_attn`, if any, and who asked for it.
    std::string alias;
    Strings alias_owners;
};

struct LinkOutcome {
    /// Why nothing was linked, as a clause: "`json` is a module of Python's standard library".
    /// Empty if the kernel can now be imported.
    std::string refusal;
    /// The name to import.
    std::string module;
    /// False if nothing had to be written.
    bool changed = false;

    [[nodiscard]] bool linked() const { return refusal.empty(); }
};

/// Makes or replaces a link atomically: an import sees either the old link or the new. The owners
/// and names of the same kernel's earlier link are kept, and a dependency never replaces a direct
/// link. The caller decides whether a system environment may be written to.
LinkOutcome make_link(const PythonEnvironment& environment, Link link);

/// The refusal that `make_link` would give, or empty. Writes nothing.
std::string link_refusal(const PythonEnvironment& environment, const Link& link);

/// The environment's links, sorted by module. A link with a damaged record is left out, so that
/// installing again repairs it. A record from a newer khub is `Errc::invalid_input`.
std::vector<Link> list_links(const PythonEnvironment& environment);
/// The module names of the environment's links, whether or not their records can be read.
Strings list_link_modules(const PythonEnvironment& environment);
std::optional<Link> read_link(const PythonEnvironment& environment, std::string_view module);
/// The link that has this repository's Python name, unless it belongs to another repository.
std::optional<Link> find_link(const PythonEnvironment& environment, const RepoId& repo);

/// Where the link `module` is, or would be made.
fs::path link_location(const PythonEnvironment& environment, std::string_view module);
/// Where this repository's link has its record, once it is made.
fs::path link_record_path(const PythonEnvironment& environment, const RepoId& repo);

/// What has changed since the link was made, or empty if nothing has. Checks the stamps, the
/// builds' folders and the link's own files. `link` must come from `read_link`.
std::string link_staleness(const Link& link);
/// Like `link_staleness`, but without the stamps: what is wrong with any file of the link or its
/// alias. A file is hashed only if its time changed or `hash_all` is set.
std::string link_damage(const Link& link, bool hash_all = false);
/// The part of `link_damage` that needs the store to repair: the record and the builds. For a build
/// in the cache, this only checks that its folder exists.
std::string builds_damage(const Link& link, bool hash_all = false);
/// The part of `link_damage` that covers the loader, the metadata, and whether another package
/// hides the link.
std::string loader_damage(const Link& link, bool hash_all = false);

/// Whether `owner` is a project that has been moved or deleted.
bool is_vanished_project(const std::string& owner);
/// Also true for a project that owned the link before its folder was renamed.
bool is_owned_by(const Link& link, const std::string& owner);

/// Removes links from `read_link` and their aliases, whoever owns them. The store is not touched. A
/// copy that a running program has loaded stays until a later `sweep_site`.
void remove_links(const PythonEnvironment& environment, const std::vector<Link>& links);
/// Removes `owner` and vanished projects from the link's owners, and removes the link if no owner
/// is left. Returns true if the link was removed.
bool release_link(const PythonEnvironment& environment, const Link& link, std::string_view owner);

/// Removes what killed khub processes left in the environment, and old copies of builds that no
/// program uses any more. Skips anything that it has no permission to remove.
void sweep_site(const PythonEnvironment& environment);

/// Moves links and their aliases from the install folder to the link folder, if the install folder
/// is writable. A link stays if a running program has loaded its copy. `before` is called with each
/// link and its destination.
void move_links(const PythonEnvironment& environment,
                const std::function<void(const Link&, const fs::path&)>& before);

}  // namespace khub
