#pragma once

#include <cstddef>
#include <vector>

#include "base/error.hpp"

namespace khub {

/// For each kernel, the places of those that it depends on. It may have cycles.
using DependencyGraph = std::vector<std::vector<std::size_t>>;

/// `start`, then each kernel that it leads to, the nearest first.
std::vector<std::size_t> reachable_from(const DependencyGraph& graph, std::size_t start);

/// A kernel's link describes all that it leads to. So a dependency counts once for each kernel that
/// leads to it, and a graph of modest size can be far beyond `max_dependencies`.
bool has_too_many_dependencies(const DependencyGraph& graph);
Error too_many_dependencies_error();

}  // namespace khub
