#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "environment/link.hpp"
#include "format/spec.hpp"

namespace khub {

inline constexpr int link_format = 1;
inline constexpr std::string_view link_record_file = "khub-link.json";
/// The stamps have their own file, so that reading the record does not parse them. The record holds
/// their checksum.
inline constexpr std::string_view link_stamps_file = "khub-stamps";

/// The link's own build, then its dependencies.
std::vector<const LinkedBuild*> builds_of(const Link& link);

/// Where a link in copy mode keeps `builds_of(link)[index]`, relative to the link's package.
fs::path copy_folder(const Link& link, std::size_t index);

/// The installed Torch or tvm-ffi that this build is for, or nullptr.
const InstalledFramework* framework_of(const PythonEnvironment& environment,
                                       const LinkedBuild& build);

/// The module name under which the loader imports the build in `files`. Empty if the name is not
/// safe to use for a file beside the package: the publisher chooses the name, so it must start with
/// the kernel's own.
std::string loaded_name(const LinkedBuild& build, const fs::path& files);

/// A variant's requirement on Torch or tvm-ffi, in the loader's form. Null if it needs neither.
Value describe_framework_need(std::string_view variant);

/// What the loader needs: the builds, the frameworks that they are installed for, and the command
/// that repairs them. `environment` may be nullptr, and then no framework is checked.
Value describe_for_loader(const PythonEnvironment* environment, const Link& link);

/// The link's whole record: `describe_for_loader`, plus what khub itself reads back.
Value write_link_record(const PythonEnvironment& environment, const Link& link);
/// The record as it is stored: with a checksum, and on one line because every run parses it.
std::string link_record_text(Value record);
/// Rewrites only the owners and the alias in the link's record. The recorded framework versions
/// stay as they are.
void update_link_owners(const Link& link);

/// Nothing if the package at `location` has no record, or a damaged one.
std::optional<Link> read_link_record(const fs::path& location);

/// The modules that have a link's metadata in this folder.
Strings linked_modules(const fs::path& site);
Strings linked_modules(const PythonEnvironment& environment);

/// Whether `name`, in any letter case, is among the link's `names`.
bool is_also_called(const Link& link, std::string_view name);

/// The link of this kernel, or of the kernel that it was redirected to.
std::optional<Link> link_answering(const PythonEnvironment& python, const RepoId& repo);

/// Like `link_answering`, for a spec's `name` that resolves to `repo`. A name without an owner may
/// also be an import name.
std::optional<Link> link_named(const PythonEnvironment& python, const std::string& name,
                               const RepoId& repo);

/// The folder that a link loads its own build from.
fs::path folder_of(const Link& link);

/// Whether a build is of the version or revision that is required. Its repository is not compared.
bool satisfies(const LinkedBuild& build, const Requirement& requirement);

/// Ignores the folders, because a link in copy mode stays valid when the cache moves.
bool is_same_build(const LinkedBuild& left, const LinkedBuild& right);

}  // namespace khub
