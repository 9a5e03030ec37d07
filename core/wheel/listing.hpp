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

/// The limit for one project on one page.
inline constexpr std::size_t max_listed_wheels = 50'000;
inline constexpr std::size_t max_wheel_link_bytes = 8192;

/// Lower-case hex digests, keyed by a hash's name such as `sha256`. They are not validated.
using ListedHashes = std::map<std::string, std::string>;

/// A wheel that a page offers.
struct ListedWheel {
    /// Parsed from the address, as installers do, and not from the page's text.
    WheelName name;
    WheelAddress address;
    ListedHashes hashes;
    std::string requires_python;
    /// Set if the wheel is yanked. Holds the reason, which may be empty.
    std::optional<std::string> yanked;
    /// Set if the index serves the wheel's `METADATA` as a separate file.
    std::optional<ListedHashes> metadata_hashes;

    /// Empty unless a well-formed SHA-256 is listed.
    [[nodiscard]] std::string sha256() const;
};

/// The wheels of `project` on a page: HTML, a simple index's JSON, or GitHub's JSON for releases.
/// Other URLs on the page are ignored. Throws `Errc::invalid_input`.
std::vector<ListedWheel> read_wheel_page(std::string_view text, const WheelAddress& page,
                                         std::string_view project);

}  // namespace khub
