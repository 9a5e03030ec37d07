#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "format/repo_id.hpp"

namespace khub {

inline constexpr std::string_view kernel_status_file = "kernel-status.toml";

/// A `kernel-status.toml`, which says that a kernel has moved.
struct Redirect {
    RepoId destination;
    std::optional<std::string> revision;

    /// Throws `Errc::invalid_input`, also for any other kind of status.
    static Redirect parse(std::string_view text, std::string_view origin);
};

}  // namespace khub
