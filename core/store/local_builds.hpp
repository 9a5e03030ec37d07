#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.hpp"
#include "format/metadata.hpp"
#include "format/variant.hpp"

namespace khub {

/// A variant's folder on this machine, made by any build system.
struct LocalBuild {
    /// The folder's name.
    std::string variant;
    VariantName name;
    fs::path folder;
    /// Sorted and relative to `folder`, without bytecode.
    Strings files;
    /// The bytes of `metadata.json`, and what they say.
    std::optional<std::string> metadata_text;
    std::optional<Metadata> metadata;
    /// The bytes of `metadata.json.sigstore`.
    std::optional<std::string> signature;
};

struct LocalBuilds {
    /// The folder that holds the variants' folders; empty when there are none.
    fs::path parent;
    /// Sorted by variant.
    std::vector<LocalBuild> builds;
    /// Folders beside them that look like builds, but whose names are not variant names.
    Strings skipped;
};

/// Looks for variants in `folder/result`, `folder/build` and `folder`, and takes the first that has
/// any; else `folder` may be one variant itself. Throws `Errc::invalid_input` for metadata that
/// cannot be read, or a file name that no hub takes.
LocalBuilds find_local_builds(const fs::path& folder);

/// The same, but finding none is `Errc::invalid_input`.
LocalBuilds require_local_builds(const fs::path& folder);

}  // namespace khub
