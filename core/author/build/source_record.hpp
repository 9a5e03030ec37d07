#pragma once

#include <optional>
#include <string>

#include "author/build/kernel_source.hpp"
#include "store/local_builds.hpp"

namespace khub {

// `khub build` makes only some variants at a time, so the others can lag behind an edit. A record
// in the work folder tells which sources each build was made from.

/// A hash of the kernel's Python package and native code.
std::string hash_of_sources(const KernelSource& source);

void record_sources(const KernelSource& source, const std::string& variant, const std::string& id,
                    const std::string& hash);

/// The variants that khub built here from sources that have since changed.
Strings outdated_variants(const LocalBuilds& builds, const KernelSource& source);

inline constexpr std::string_view outdated_build_warning =
    "the sources have changed since it was built; build it again, or delete it";

}  // namespace khub
