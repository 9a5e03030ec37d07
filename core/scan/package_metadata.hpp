#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.hpp"

namespace khub {

/// A requirement as PEP 508 writes it: `torch[opt] (>=2.1) ; sys_platform == "linux"`.
struct PackageRequirement {
    /// Returns nothing unless the name and extras are valid. The versions are not validated,
    /// because old metadata has invalid ones.
    static std::optional<PackageRequirement> try_parse(std::string_view text);

    /// Both are normalised as on PyPI.
    std::string name;
    Strings extras;
    /// Without parentheses: `>=2.1`.
    std::string versions;
    std::string url;
    std::string marker;
};

/// What khub reads in a distribution's `METADATA`.
struct PackageMetadata {
    /// Skips what it cannot parse.
    static PackageMetadata parse(std::string_view text);

    /// Writes these fields in the format of `METADATA`.
    [[nodiscard]] std::string to_string() const;

    /// Normalised as on PyPI.
    std::string name;
    std::string version;
    std::string requires_python;
    std::vector<PackageRequirement> requirements;
};

}  // namespace khub
