#include "environment/uv_project.hpp"

#include <fnmatch.h>

#include <algorithm>

#include "base/process.hpp"
#include "base/toml.hpp"

namespace khub {
namespace {

constexpr std::string_view pyproject_file = "pyproject.toml";

std::optional<fs::path> nearest_pyproject(fs::path folder) {
    while (!is_file(folder / pyproject_file)) {
        if (!folder.has_relative_path()) {
            return std::nullopt;
        }
        folder = folder.parent_path();
    }
    return folder;
}

struct Pyproject {
    bool is_project = false;
    bool is_workspace = false;
    Strings members;
    Strings excluded;
};

/// A file that cannot be read or parsed counts as neither a project nor a workspace.
Pyproject read_pyproject(const fs::path& folder) {
    try {
        const fs::path file = folder / pyproject_file;
        const Value document = parse_toml(read_file(file), file.native());
        const Value* table = &document;
        for (const char* key : {"tool", "uv", "workspace"}) {
            table = table != nullptr ? table->find(key) : nullptr;
        }
        return {document.find("project") != nullptr, table != nullptr,
                table != nullptr ? table->strings_or_empty("members") : Strings(),
                table != nullptr ? table->strings_or_empty("exclude") : Strings()};
    } catch (const Error&) {
        return {};
    }
}

bool matches_any(const Strings& patterns, const fs::path& relative) {
    return std::ranges::any_of(patterns, [&](const std::string& written) {
        const fs::path pattern = (fs::path(written) / "").lexically_normal().parent_path();
        const int flags = contains(written, "**") ? 0 : FNM_PATHNAME;
        return fnmatch(pattern.c_str(), relative.c_str(), flags) == 0;
    });
}

/// The root of `member`'s workspace, or `member` itself. The search stops at the first project or
/// workspace above, whether or not that lists `member`.
fs::path workspace_of(const fs::path& member) {
    for (auto above = std::optional(member); above->has_relative_path();) {
        above = nearest_pyproject(above->parent_path());
        if (!above) {
            break;
        }
        const Pyproject outer = read_pyproject(*above);
        const fs::path relative = member.lexically_relative(*above);
        if (matches_any(outer.members, relative) && !matches_any(outer.excluded, relative) &&
            !read_pyproject(member).is_workspace) {
            return *above;
        }
        if (outer.is_workspace || outer.is_project) {
            break;
        }
    }
    return member;
}

}  // namespace

std::optional<UvProject> UvProject::find(const fs::path& start) {
    const auto folder = nearest_pyproject(start);
    return folder ? std::optional(UvProject{*folder, workspace_of(*folder)}) : std::nullopt;
}

fs::path UvProject::environment() const {
    return root / get_nonempty_variable("UV_PROJECT_ENVIRONMENT").value_or(".venv");
}

}  // namespace khub
