#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "scan/compatibility_tags.hpp"
#include "scan/package_version.hpp"

namespace khub {

/// `NAME-VERSION[-BUILD]-PYTHON-ABI-PLATFORM.whl`.
struct WheelName {
    /// Nothing for any other file, for a variant, which installers skip, and for a wheel of a
    /// system that khub does not know. A name that passes is safe in a path and in a command.
    static std::optional<WheelName> try_parse(std::string_view file);

    std::string file;
    /// Normalised as on PyPI.
    std::string project;
    PackageVersion version;
    /// Its number, which is -1 without a build tag, and the rest.
    std::pair<std::int64_t, std::string> build{-1, ""};
    CompatibilityTags tags;
};

}  // namespace khub
