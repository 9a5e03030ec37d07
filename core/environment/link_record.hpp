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
/// Apart from the record, which has its checksum, so that neither khub nor an import parses it.
inline constexpr std::string_view link_stamps_file = "khub-stamps";

/// The link's own build, then its dependencies.
std::vector<const LinkedBuild*> builds_of(const Link& link);

/// Where a link in copy mode keeps the `index`th of those, relative to its package.
fs::path copy_folder(const Link& link, std::size_t index);

/// The installed Torch or tvm-ffi that this build is for, or nullptr.
const InstalledFramework* framework_of(const PythonEnvironment& environment,
                                       const LinkedBuild& build);

/// The name that the loader gives the module of a build whose files are in `files`, or empty if
/// that may not become a file beside the package: a publisher chooses it, so it must be the
/// kernel's own.
std::string loaded_name(const LinkedBuild& build, const fs::path& files);

/// What a variant asks of Torch or tvm-ffi, as the loader reads it; null if it needs neither.
Value describe_framework_need(std::string_view variant);

/// What the loader needs: the builds, the frameworks that they are installed for, and the command
/// that repairs them. `environment` may be nullptr, and then no framework is checked.
Value describe_for_loader(const PythonEnvironment* environment, const Link& link);

/// The whole record.
Value write_link_record(const PythonEnvironment& environment, const Link& link);
/// As it is stored: on one line, since every run parses it, and with a checksum.
std::string link_record_text(Value record);
/// Changes who owns a link and its alias, in the record alone. What it says of the frameworks
/// stays.
void update_link_owners(const Link& link);

/// Nothing if the package at `location` has no record, or a damaged one.
std::optional<Link> read_link_record(const fs::path& location);

/// The modules that have a link's metadata in this folder.
Strings linked_modules(const fs::path& site);
Strings linked_modules(const PythonEnvironment& environment);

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
