#pragma once

#include <optional>
#include <string>
#include <vector>

#include "backend/backends.hpp"
#include "catalog/catalog.hpp"
#include "settings/settings.hpp"

namespace khub {

/// What libkhub knows of the user's set-up: the same variables and files as the `khub` program.
struct RuntimeContext {
    /// `folder` stands for the working folder. Plugins are found beside the file of this code.
    RuntimeContext(GlobalOptions options, const fs::path& folder);

    /// The devices of `spec`, else of `KHUB_TARGET`, else of this machine, with its CPU.
    [[nodiscard]] std::vector<Target> find_targets(const std::optional<std::string>& spec) const;

    Settings settings;
    Catalog catalog;
    Backends backends;
};

}  // namespace khub
