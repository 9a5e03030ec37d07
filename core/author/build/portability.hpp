#pragma once

#include <vector>

#include "author/build/release_list.hpp"

namespace khub {

/// Throws `Errc::publish_check` unless a release's library keeps to manylinux_2_28, contains no
/// path in `local_folders`, and needs only symbols that the variant's framework and toolkit define.
void require_portable(const fs::path& library, const ReleaseVariant& variant,
                      const std::vector<fs::path>& local_folders);

}  // namespace khub
