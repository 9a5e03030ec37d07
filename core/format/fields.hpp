#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.hpp"
#include "base/value.hpp"

namespace khub {

/// The limit on each of a build's lists: archs, floors, Python dependencies, kernel dependencies.
inline constexpr std::size_t max_build_needs = 256;
inline constexpr std::size_t max_project_targets = 256;
/// Also bounds a project's dependencies.
inline constexpr std::size_t max_locked_kernels = 1000;
/// The limit on dependencies between the kernels of one install or lock, as
/// `has_too_many_dependencies` counts them.
inline constexpr std::size_t max_dependencies = 4096;

/// For each kernel, the indexes of the kernels that it depends on. The graph may have cycles.
using DependencyGraph = std::vector<std::vector<std::size_t>>;

/// `start`, then every kernel that it depends on directly or indirectly, the nearest first.
std::vector<std::size_t> reachable_from(const DependencyGraph& graph, std::size_t start);

/// A kernel's link lists all of its direct and indirect dependencies. So a dependency counts once
/// for each kernel that reaches it, and even a modest graph can exceed `max_dependencies`.
bool has_too_many_dependencies(const DependencyGraph& graph);
Error too_many_dependencies_error();

// Readers for fields that many documents share. They throw `Errc::invalid_input` with the value's
// position.

/// Reads `prefix` followed by exactly `digits` lower-case hex digits.
const std::string& read_hex(const Value& value, std::size_t digits, std::string_view prefix = {});
const std::string& read_commit(const Value& value);
const std::string& read_blob_id(const Value& value);
/// Reads a hash in the form that `files_hash` returns: `sha256-<hex>`.
const std::string& read_files_hash(const Value& value);
/// A kernel's version.
int read_major(const Value& value);

/// The error for a stored file whose format is `found`, when this khub reads only up to `known`.
Error newer_format_error(Errc code, std::string_view origin, std::int64_t found, int known);

/// Throws `Errc::invalid_input` if the table's optional `format` is above 1. Call this before
/// checking the keys, since a newer format may have keys that this khub does not know. `what` names
/// the table in the message, as in "this config".
void require_first_format(const Value& table, std::string_view what);

}  // namespace khub
