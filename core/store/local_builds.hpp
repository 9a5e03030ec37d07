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
    /// The text of `metadata.json`, and its parsed form.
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
    /// Folders in `parent` that look like builds, but whose names are not variant names.
    Strings skipped;
};

/// Looks for variants in `folder/result`, `folder/build` and `folder`, and uses the first place
/// that has any. Failing that, `folder` may itself be a variant. Throws `Errc::invalid_input` for
/// unreadable metadata, or a file name that a hub would refuse.
LocalBuilds find_local_builds(const fs::path& folder);

/// Like `find_local_builds`, but throws `Errc::invalid_input` if there are no builds.
LocalBuilds require_local_builds(const fs::path& folder);

}  // namespace khub
