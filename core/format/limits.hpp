#pragma once

#include <cstddef>

namespace khub {

/// Of a build's archs, floors, Python dependencies and kernel dependencies, each.
inline constexpr std::size_t max_build_needs = 256;
inline constexpr std::size_t max_project_targets = 256;
/// Also bounds a project's dependencies.
inline constexpr std::size_t max_locked_kernels = 1000;
/// The different specs by which the kernels of one lock ask for each other.
inline constexpr std::size_t max_locked_specs = 4096;

}  // namespace khub
