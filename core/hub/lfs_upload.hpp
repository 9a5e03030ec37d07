#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "hub/hub_writer.hpp"

namespace khub {

/// Sends those of the large files that the hub does not have yet, and returns how many bytes that
/// took. Each is finished on its own, so an interrupted run loses only those in flight. `branch` is
/// absent for a pull request.
std::uint64_t upload_large_files(const HubWriter& writer, const std::vector<PlacedFile>& files,
                                 const std::optional<std::string>& branch, Reporter& reporter);

}  // namespace khub
