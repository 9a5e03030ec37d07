#pragma once

#include <map>

#include "base/text.hpp"
#include "binary/byte_view.hpp"

namespace khub::plugin {

/// Only this much of a compressed bundle is expanded: its table of entries must fit.
inline constexpr std::size_t max_bundle_table_bytes = std::size_t{64} << 10;
inline constexpr std::size_t max_offload_targets = 1024;
inline constexpr std::size_t max_offload_parts = 256;
inline constexpr std::size_t max_compressed_bundles = 16384;

/// The target ids that have code in a `.hip_fatbin` section, sorted: `gfx90a`, `gfx942:xnack-`,
/// `gfx11-generic`, `amdgcnspirv`. Throws `Errc::invalid_input` for a malformed section.
/// `parts`, if given, counts the source files by the target ids that each has.
Strings read_offload_targets(ByteView section, std::map<Strings, std::size_t>* parts = nullptr);

}  // namespace khub::plugin
