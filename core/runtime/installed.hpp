#pragma once

#include <optional>
#include <string>
#include <vector>

#include "environment/link.hpp"
#include "store/store.hpp"

namespace khub {

/// The owner in the ids of builds that were installed from a folder.
inline constexpr std::string_view local_owner = "local";

/// The releases in the cache that a requirement allows, the best first, with the builds that khub
/// has verified. With an `endpoint`, only builds that came from it count.
std::vector<Release> cached_releases(const Store& store, const Requirement& requirement,
                                     const std::optional<std::string>& endpoint);

/// The link of this kernel, or of the one that it redirected to.
std::optional<Link> link_answering(const PythonEnvironment& python, const RepoId& repo);

/// The same for a spec's `name`, which resolves to `repo`. A bare one may also be an import name.
std::optional<Link> link_named(const PythonEnvironment& python, const std::string& name,
                               const RepoId& repo);

/// The folder that a link loads its own build from.
fs::path folder_of(const Link& link);
/// A link names its build's folder, so its store is known even under another `--cache`.
Store store_of(const LinkedBuild& build, Reporter& reporter);

/// Whether a build is of the version or revision that is required. Its repository is not compared.
bool satisfies(const LinkedBuild& build, const Requirement& requirement);

/// Not by folder: a link with copies outlives the place of the cache that it came from.
bool is_same_build(const LinkedBuild& left, const LinkedBuild& right);

}  // namespace khub
