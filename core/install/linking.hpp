#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "catalog/catalog.hpp"
#include "environment/link.hpp"
#include "store/uses.hpp"

namespace khub {

/// Returns the link to this build if its record and any copied files are intact. A copy then needs
/// no store. For a link into the cache, the caller must check the store's files.
std::optional<Link> find_link_holding(const PythonEnvironment& python, const BuildKey& key);

/// A verified build, and what its link should say.
struct KernelToLink {
    /// The caller fills in `build`, `dependencies`, `judgement`, `direct`, `names`,
    /// `install_arguments`, `fingerprint`, `stamps` and `details`. An existing link that matches,
    /// even with extra names, is not rewritten.
    Link link;
    /// The result of `find_link_holding`, if the caller has it, to save reading the link again.
    std::optional<Link> existing;
    /// Also makes the alias package that the catalog says this kernel stands in for.
    bool alias = false;
    /// What protects the build from `gc` besides its link: a project's lock, or its ref. A ref (a
    /// `direct` use) is recorded only for a direct kernel that gets no link.
    std::optional<BuildUse> use;
};

struct InstalledKernel {
    /// The build, its dependencies, judgement and names are filled in even if no link was made.
    Link link;
    bool linked = false;
    /// Whether anything was fetched or linked.
    bool changed = false;
    /// Whether the project's link to another kernel had the same import name and was removed.
    bool displaced_a_link = false;
    /// The commit that a plain install's link had before, if it was another of this kernel.
    std::string replaced_commit;
};

struct LinkOptions {
    /// `plain_install`, or a project's folder.
    std::string owner;
    /// If absent, an existing link keeps its mode.
    std::optional<LinkMode> mode;
    /// Called only when a link is written or an alias is wanted, since loading takes time.
    std::function<const Catalog&()> catalog;
};

/// Makes, repairs or keeps a link for each kernel, and records its uses. Call it after all builds
/// are in the store, and pass each build once. The results are in the same order.
///
/// If everything is in place it hashes and writes nothing. In a read-only environment it accepts
/// any link that works. It warns when it replaces what another project pins. If a direct kernel's
/// import name is taken, that is a warning, or an error if copies were requested.
std::vector<InstalledKernel> link_kernels(const PythonEnvironment& python,
                                          const std::vector<KernelToLink>& kernels,
                                          const LinkOptions& options, Reporter& reporter);

/// The error for a request for copies when there is no environment to link into. `reason` says why.
Error no_copies_error(std::string_view reason);

/// Removes the project as an owner of its links for which `is_stale` is true, including links made
/// before the project moved. Returns the removed modules. The `current` modules are skipped unread.
Strings release_links(const PythonEnvironment& python, const fs::path& project,
                      const std::function<bool(const Link&)>& is_stale,
                      const Strings& current = {});

struct LinkState {
    /// The names are public: they are `state` in `--json` output.
    enum class Kind { ok, missing, drifted, damaged };

    Kind kind = Kind::ok;
    /// A clause; empty for `ok`.
    std::string problem;
};

std::string_view to_string(LinkState::Kind kind);

/// Whether importing the kernel loads intact files of the commit that a lock pins.
LinkState state_of_link(const PythonEnvironment& python, const RepoId& repo,
                        std::string_view commit, const fs::path& project, Witnesses& locks,
                        Reporter& reporter);

/// The same for a link that was already read, compared with the locks of its owners and `project`.
LinkState state_of_link(const Link& link, const std::optional<fs::path>& project, Witnesses& locks,
                        Reporter& reporter);

}  // namespace khub
