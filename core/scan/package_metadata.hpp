#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.hpp"

namespace khub {

/// A requirement as PEP 508 writes it: `torch[opt] (>=2.1) ; sys_platform == "linux"`.
struct PackageRequirement {
    /// Nothing unless the name and the extras are valid. Old metadata has versions that are not, so
    /// those are left to the caller.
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
    /// It passes over what it cannot read.
    static PackageMetadata parse(std::string_view text);

    /// Only these fields, in the same format.
    [[nodiscard]] std::string to_string() const;

    /// Normalised as on PyPI.
    std::string name;
    std::string version;
    std::string requires_python;
    std::vector<PackageRequirement> requirements;
};

}  // namespace khub
