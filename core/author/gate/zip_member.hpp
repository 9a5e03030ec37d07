#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace khub {

/// One file of a zip archive that lies in memory. Nothing if the archive lacks it or is damaged, or
/// if the file is larger than `limit`.
std::optional<std::string> read_zip_member(std::string_view zip, std::string_view name,
                                           std::size_t limit);

}  // namespace khub
