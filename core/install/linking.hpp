#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "catalog/catalog.hpp"
#include "environment/link.hpp"
#include "store/uses.hpp"

namespace khub {

/// The link that holds this build with a sound record and sound copies, so that a copy needs no
/// store. For a link into the cache, the caller checks the store's files.
std::optional<Link> find_link_holding(const PythonEnvironment& python, const BuildKey& key);

/// A verified build, and what its link should say.
struct KernelToLink {
    /// The caller fills in `build`, `dependencies`, `judgement`, `direct`, `names`,
    /// `install_arguments`, `fingerprint`, `stamps` and `details`. A link that already has those,
    /// or more names, is not written.
    Link link;
    /// What `find_link_holding` gave, if the caller has asked; it spares looking again.
    std::optional<Link> existing;
    /// Also makes the package that the catalog says it stands in for.
    bool alias = false;
    /// What keeps the build from `gc` besides its link: a project's lock, or for a direct kernel
    /// that goes unlinked, its ref. A `direct` use is recorded only in that case.
    std::optional<BuildUse> use;
};

struct InstalledKernel {
    /// Filled whether or not a link was made: the build, its dependencies, the judgement, the
    /// names.
    Link link;
    bool linked = false;
    /// Whether anything was fetched or linked.
    bool changed = false;
    /// Whether the project's link of another kernel had this one's name, and was removed.
    bool displaced_a_link = false;
};

struct LinkOptions {
    /// `plain_install`, or a project's folder.
    std::string owner;
    /// Without it, a link keeps the mode that it has.
    std::optional<LinkMode> mode;
    /// Called only when a link is written or an alias is wanted, since loading takes time.
    std::function<const Catalog&()> catalog;
};

/// Makes, repairs or keeps a link for each kernel, and records its uses. Call it once all builds
/// are in the store, with each build once. The answers are in the same order.
///
/// Where all is in place it hashes and writes nothing, and a link that works is accepted in an
/// environment that cannot be written. It warns before it replaces what another project pins. A
/// direct kernel whose name is taken is a warning, or an error if copies were asked for.
std::vector<InstalledKernel> link_kernels(const PythonEnvironment& python,
                                          const std::vector<KernelToLink>& kernels,
                                          const LinkOptions& options, Reporter& reporter);

/// For a command that was asked for copies and has no environment to link into, because of
/// `reason`.
Error no_copies_error(std::string_view reason);

/// Takes a project off each of its links that `is_stale`, also those from before it was moved.
/// Returns the modules that went. The links of the `current` modules are not even read.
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

/// Whether importing the kernel gives sound files of the commit that a lock pins.
LinkState state_of_link(const PythonEnvironment& python, const RepoId& repo,
                        std::string_view commit, const fs::path& project, Witnesses& locks,
                        Reporter& reporter);

/// The same for a link that was read, against the locks of its owners and of `project`.
LinkState state_of_link(const Link& link, const std::optional<fs::path>& project, Witnesses& locks,
                        Reporter& reporter);

}  // namespace khub
