#pragma once

#include <string_view>

#include "base/error.hpp"
#include "catalog/catalog.hpp"
#include "environment/link.hpp"

namespace khub {

class Catalog;

/// Adds the catalog's aliases for the kernel to `link.names`, so that `khub.load` finds the kernel
/// by any of them.
void add_catalog_names(Link& link, const Catalog& catalog);

/// The package that `--alias` makes this kernel stand in for. Throws `Errc::usage` if the catalog
/// names none.
const StandIn& require_stand_in(const Catalog& catalog, const RepoId& repo);

/// Makes an import such as `import flash_attn` give the linked kernel `repo`, and writes the
/// metadata of the distribution that the kernel stands in for. Call this after `make_link`. If the
/// alias is already in place, nothing is written or reported.
///
/// Reports the modules that the kernel lacks. Warns and returns false if the kernel is not linked
/// or the real distribution is installed.
bool make_alias(const PythonEnvironment& environment, const RepoId& repo, const StandIn& stand_in,
                std::string_view owner, Reporter& reporter);

/// Whether `make_alias` would succeed for this link, which must come from `read_link`.
bool may_have_alias(const PythonEnvironment& environment, const Link& link,
                    const StandIn& stand_in);

/// For a project that no longer says `alias = true`: removes the alias unless another owner wants
/// it. `link` must come from `read_link`. If `owner` has no alias there, no file is touched.
void withdraw_alias(const PythonEnvironment& environment, const Link& link, std::string_view owner);

/// What is wrong with the files of a link's alias, as a clause. Empty if they are intact or the
/// link has no alias.
std::string alias_damage(const Link& link, bool hash_all = false);

// The functions below are for link.cpp, and need the site folder to be locked.

/// Removes the link's alias, unless a real installation has taken its place since.
void remove_alias(const Link& link);
/// An alias looks for its link in its own parent folder, so the two must move together.
void move_alias(const Link& link, const fs::path& destination);
/// Removes `owner` and vanished projects from the alias's owners, and removes the alias if no owner
/// is left.
void release_alias(Link& link, std::string_view owner);

}  // namespace khub
