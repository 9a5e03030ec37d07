#pragma once

#include <optional>

#include "base/files.hpp"
#include "base/value.hpp"

namespace khub {

/// A project's files, parsed but not interpreted.
struct ProjectSource {
    fs::path folder;
    /// `khub.toml` if there is one, else `pyproject.toml`.
    fs::path file;
    /// All of `khub.toml`, or `[tool.khub]`; null if there is neither.
    Value tables;
    /// `[tool.kernels.dependencies]` of `pyproject.toml`, or null.
    Value kernels_table;

    /// The project in exactly this folder.
    static std::optional<ProjectSource> open(const fs::path& folder);
    /// The project in this folder or the nearest above it.
    static std::optional<ProjectSource> find(const fs::path& folder);

    friend bool operator==(const ProjectSource&, const ProjectSource&) = default;
};

}  // namespace khub
