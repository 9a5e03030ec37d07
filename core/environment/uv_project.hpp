#pragma once

#include <optional>

#include "base/files.hpp"

namespace khub {

/// The Python project around a folder, as uv finds it.
struct UvProject {
    /// Where the nearest `pyproject.toml` is.
    fs::path folder;
    /// The root of the uv workspace that the project belongs to, else `folder`.
    fs::path root;

    /// `start` is absolute.
    static std::optional<UvProject> find(const fs::path& start);

    /// `UV_PROJECT_ENVIRONMENT`, else `.venv`, in the root. It need not exist.
    [[nodiscard]] fs::path environment() const;
};

}  // namespace khub
