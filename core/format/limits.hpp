#pragma once

#include <cstddef>

namespace khub {

/// Of a build's archs, floors, Python dependencies and kernel dependencies, each.
inline constexpr std::size_t max_build_needs = 256;
inline constexpr std::size_t max_project_targets = 256;
/// Also bounds a project's dependencies.
inline constexpr std::size_t max_locked_kernels = 1000;
/// Of the kernels of one install or lock on each other; see `has_too_many_dependencies`.
inline constexpr std::size_t max_dependencies = 4096;

}  // namespace khub
