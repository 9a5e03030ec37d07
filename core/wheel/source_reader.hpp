#pragma once

#include <string>
#include <vector>

#include "wheel/listing.hpp"
#include "wheel/wheel_source.hpp"

namespace khub {

inline constexpr int max_wheel_pages = 50;

/// What one source offers for a project.
struct SourceOffer {
    /// Whether an index has a page for the project, even one without wheels.
    bool has_project = false;
    std::vector<ListedWheel> wheels;
};

/// Reads all of a source's pages, or its folder. It is not an error if an index lacks the project,
/// or if a page that the catalog names does not exist.
SourceOffer read_source(HttpClient& http, const WheelSource& source, const std::string& project);

}  // namespace khub
