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
    /// The link loads the build from where it lies.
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
    /// Libraries to open before it, as the backend's plugin named them.
    Strings preload;

    /// One for each of its `kernel-depends`.
    struct Dependency {
        /// As the metadata spells it, which is what the kernel's code asks for.
        std::string asked_as;
        /// The `folder` of the build that answers.
        fs::path folder;
        friend bool operator==(const Dependency&, const Dependency&) = default;
    };
    std::vector<Dependency> depends;

    [[nodiscard]] Release release() const { return {repo, version, revision, commit}; }
    friend bool operator==(const LinkedBuild&, const LinkedBuild&) = default;
};

/// The owner of a link that `khub install SPEC` asked for. A project is named by its folder.
inline constexpr std::string_view plain_install = "install";

/// What makes a kernel importable in one environment: the package `module`, which holds this
/// record and a loader, and the distribution `khub-kernel-NAME`.
struct Link {
    /// The name to import; `make_link` takes it from the repository's name when it is empty.
    std::string module;
    LinkedBuild build;
    /// Every build that `build.depends` leads to, at any depth. A link needs no other link.
    std::vector<LinkedBuild> dependencies;
    LinkMode mode = LinkMode::cache;
    Judgement judgement;
    /// False if it is here only because another kernel depends on it.
    bool direct = true;
    /// `plain_install` and projects' folders.
    Strings owners;
    /// More names by which `khub.load` finds it: the catalog's aliases, a redirected id.
    Strings names;
    /// What follows `khub install` in the command that a broken link suggests, if the kernel and
    /// its version do not say enough: a folder of builds, `--hub`.
    Strings install_arguments;
    /// The installer's own summary of what its choice depended on.
    std::string fingerprint;
    /// The files that the link check consulted.
    Stamps stamps;
    /// Whatever else the installer wants back: the hub, the signer. Stored as it is.
    Value details = Value::object();

    /// For a build in the zip layout: its Python files by their paths, for type checkers to read.
    std::map<std::string, std::string> unzipped_sources;

    /// Set by reading: the environment's install folder, where older khubs made their links.
    fs::path install_folder;
    /// Set by reading: the package's folder, and what identifies the loader in it.
    fs::path location;
    std::string loader;
    /// Set by reading: whether the record is as khub wrote it.
    bool record_is_sound = true;
    /// Set by reading, in copy mode: where each build lies, relative to `location`.
    Strings copies;
    /// Set by reading: `INODE:FOLDER` for each project, by which it is known after a move.
    Strings owner_marks;
    /// Set by reading: the module that stands in for a distribution, if any, and who asked for it.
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

/// Makes or replaces a link; an import sees the old one or the new one. The owners and names of
/// the same kernel's earlier link are kept, and a dependency never displaces a direct link.
/// The caller decides whether a system environment may be written.
LinkOutcome make_link(const PythonEnvironment& environment, Link link);

/// The refusal that `make_link` would give, or empty. Writes nothing.
std::string link_refusal(const PythonEnvironment& environment, const Link& link);

/// The links of the environment, sorted by module. A damaged record counts as no
/// link, so that installing again repairs it; one from a newer khub is `Errc::invalid_input`.
std::vector<Link> list_links(const PythonEnvironment& environment);
/// The modules that are links there, whether or not their records can be read.
Strings list_link_modules(const PythonEnvironment& environment);
std::optional<Link> read_link(const PythonEnvironment& environment, std::string_view module);
/// The link under this repository's Python name, if it is this repository's.
std::optional<Link> find_link(const PythonEnvironment& environment, const RepoId& repo);

/// Where the link `module` is, or would be made.
fs::path link_location(const PythonEnvironment& environment, std::string_view module);
/// Where this repository's link has its record, once it is made.
fs::path link_record_path(const PythonEnvironment& environment, const RepoId& repo);

/// What changed since a link that was read had been made, or empty if nothing did. It looks at
/// the stamps, the builds' folders and the link's own files.
std::string link_staleness(const Link& link);
/// The same without the stamps: what is wrong with any file of the link or its alias. Only a file
/// whose time changed is hashed, unless `hash_all` is set.
std::string link_damage(const Link& link, bool hash_all = false);
/// The part of that which only the store can mend: the record, and the builds. Of a build in the
/// cache it looks only for the folder.
std::string builds_damage(const Link& link, bool hash_all = false);
/// The other part, without the alias: the loader, the metadata, and whether a package hides it.
std::string loader_damage(const Link& link, bool hash_all = false);

/// Whether `owner` is a project that has been moved or deleted.
bool is_vanished_project(const std::string& owner);
/// Also true for a project that owned the link before its folder was renamed.
bool is_owned_by(const Link& link, const std::string& owner);

/// Removes links that were read, with their aliases, whoever owns them. The store is not touched.
/// A copy that a running program has loaded stays until a later `sweep_site`.
void remove_links(const PythonEnvironment& environment, const std::vector<Link>& links);
/// Takes `owner` and vanished projects off the link, and removes it if no owner is left. True if it
/// was removed.
bool release_link(const PythonEnvironment& environment, const Link& link, std::string_view owner);

/// Where it is allowed, clears the environment of what killed khub processes left, and of the old
/// copies that no program uses any more.
void sweep_site(const PythonEnvironment& environment);

/// Moves links and their aliases from the install folder to the link folder, where that is allowed.
/// One whose copy a running program has loaded stays. `before` is given each link and its new
/// place.
void move_links(const PythonEnvironment& environment,
                const std::function<void(const Link&, const fs::path&)>& before);

}  // namespace khub
