#pragma once

#include <string_view>

#include "base/error.hpp"
#include "catalog/catalog.hpp"
#include "environment/link.hpp"

namespace khub {

class Catalog;

/// Lets `khub.load` find the kernel by the catalog's names for it, however it was asked for.
void add_catalog_names(Link& link, const Catalog& catalog);

/// What `--alias` would make for this kernel. Throws `Errc::usage` if the catalog has nothing.
const StandIn& require_stand_in(const Catalog& catalog, const RepoId& repo);

/// Makes `import flash_attn` give the linked kernel `repo`, with the metadata of the distribution
/// that it stands in for. Call it after `make_link`; if all is in place it writes and says nothing.
///
/// It reports the modules that the kernel lacks. It warns and returns false where the kernel is
/// not linked or the real distribution is installed.
bool make_alias(const PythonEnvironment& environment, const RepoId& repo, const StandIn& stand_in,
                std::string_view owner, Reporter& reporter);

/// Whether `make_alias` would make it for this link, which was read.
bool may_have_alias(const PythonEnvironment& environment, const Link& link,
                    const StandIn& stand_in);

/// For a project that no longer says `alias = true`: the alias goes unless another owner wants it.
/// `link` was read; if `owner` has no alias there, no file is touched.
void withdraw_alias(const PythonEnvironment& environment, const Link& link, std::string_view owner);

/// What is wrong with the files of a link's alias, as a clause; empty if nothing, or it has none.
std::string alias_damage(const Link& link, bool hash_all = false);

// For the link's own use, with the site folder locked.

/// Removes the link's alias, unless a real installation has taken its place since.
void remove_alias(const Link& link);
/// An alias finds its link beside itself, so the two move together.
void move_alias(const Link& link, const fs::path& destination);
/// Takes `owner` and vanished projects off the alias, and removes it if no owner is left.
void release_alias(Link& link, std::string_view owner);

}  // namespace khub
