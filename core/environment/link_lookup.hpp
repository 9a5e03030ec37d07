#pragma once

#include <optional>
#include <string>
#include "environment/link.hpp"
#include "format/spec.hpp"

namespace khub {

/// Whether `name`, in any letter case, is among the link's `names`.
bool is_also_called(const Link& link, std::string_view name);

/// The link of this kernel, or of the one that it redirected to.
std::optional<Link> link_answering(const PythonEnvironment& python, const RepoId& repo);

/// The same for a spec's `name`, which resolves to `repo`. A bare one may also be an import name.
std::optional<Link> link_named(const PythonEnvironment& python, const std::string& name,
                               const RepoId& repo);

/// The folder that a link loads its own build from.
fs::path folder_of(const Link& link);

/// Whether a build is of the version or revision that is required. Its repository is not compared.
bool satisfies(const LinkedBuild& build, const Requirement& requirement);

/// Not by folder: a link with copies outlives the place of the cache that it came from.
bool is_same_build(const LinkedBuild& left, const LinkedBuild& right);

}  // namespace khub
