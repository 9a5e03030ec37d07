#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "wheel/wheel_address.hpp"
#include "wheel/wheel_name.hpp"

namespace khub {

/// Of one project, on one page.
inline constexpr std::size_t max_listed_wheels = 50'000;
inline constexpr std::size_t max_wheel_link_bytes = 8192;

/// From a function's name, such as `sha256`, to hex digits in lower case. They are as listed, and
/// so may be anything.
using ListedHashes = std::map<std::string, std::string>;

/// A wheel that a page offers.
struct ListedWheel {
    /// From the address, as installers take it.
    WheelName name;
    WheelAddress address;
    ListedHashes hashes;
    std::string requires_python;
    /// The reason, which may be empty.
    std::optional<std::string> yanked;
    /// Set if the index has its `METADATA` as a file beside it.
    std::optional<ListedHashes> metadata_hashes;

    /// Empty unless a well-formed one is listed.
    [[nodiscard]] std::string sha256() const;
};

/// The wheels of `project` on a page: HTML, a simple index's JSON, or GitHub's JSON for releases.
/// Links that lead to anything else are left out. Throws `Errc::invalid_input`.
std::vector<ListedWheel> read_wheel_page(std::string_view text, const WheelAddress& page,
                                         std::string_view project);

}  // namespace khub
