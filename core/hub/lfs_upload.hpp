#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "hub/hub_writer.hpp"

namespace khub {

/// Uploads the large files that the hub does not have yet, and returns their total size. Each file
/// is completed separately, so an interrupted run loses only the files in flight. `branch` is
/// absent for a pull request.
std::uint64_t upload_large_files(const HubWriter& writer, const std::vector<PlacedFile>& files,
                                 const std::optional<std::string>& branch, Reporter& reporter);

}  // namespace khub
