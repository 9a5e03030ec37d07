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
    /// Returns nothing for other files, for wheel variants (which installers skip), and for wheels
    /// of systems that khub does not know. An accepted name is safe in a path and in a command.
    static std::optional<WheelName> try_parse(std::string_view file);

    std::string file;
    /// Normalised as on PyPI.
    std::string project;
    PackageVersion version;
    /// The build tag's number (-1 without a tag) and the rest of the tag.
    std::pair<std::int64_t, std::string> build{-1, ""};
    CompatibilityTags tags;
};

}  // namespace khub
