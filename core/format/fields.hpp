#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.hpp"
#include "base/value.hpp"

namespace khub {

/// Of a build's archs, floors, Python dependencies and kernel dependencies, each.
inline constexpr std::size_t max_build_needs = 256;
inline constexpr std::size_t max_project_targets = 256;
/// Also bounds a project's dependencies.
inline constexpr std::size_t max_locked_kernels = 1000;
/// Of the kernels of one install or lock on each other; see `has_too_many_dependencies`.
inline constexpr std::size_t max_dependencies = 4096;

/// For each kernel, the places of those that it depends on. It may have cycles.
using DependencyGraph = std::vector<std::vector<std::size_t>>;

/// `start`, then each kernel that it leads to, the nearest first.
std::vector<std::size_t> reachable_from(const DependencyGraph& graph, std::size_t start);

/// A kernel's link describes all that it leads to. So a dependency counts once for each kernel that
/// leads to it, and a graph of modest size can be far beyond `max_dependencies`.
bool has_too_many_dependencies(const DependencyGraph& graph);
Error too_many_dependencies_error();

// What many documents have in common. The readers throw `Errc::invalid_input` with the value's
// place.

/// `prefix`, then exactly so many lower-case hex digits.
const std::string& read_hex(const Value& value, std::size_t digits, std::string_view prefix = {});
const std::string& read_commit(const Value& value);
const std::string& read_blob_id(const Value& value);
/// As `files_hash` gives it.
const std::string& read_files_hash(const Value& value);
/// A kernel's version.
int read_major(const Value& value);

/// The refusal of a stored file whose format is `found`, where this khub reads up to `known`.
Error newer_format_error(Errc code, std::string_view origin, std::int64_t found, int known);

/// Checks the version of a table that people or other tools write: its `format`, which is 1 when
/// left out. Call it first, since a newer format may have keys that this khub would call unknown.
/// Throws `Errc::invalid_input`; `what` is as in "this config".
void require_first_format(const Value& table, std::string_view what);

}  // namespace khub
