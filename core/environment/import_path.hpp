#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "environment/python_environment.hpp"

namespace khub {

/// The folders of `sys.path` beyond the standard library, each listed once.
class ImportPath {
public:
    /// Puts `PYTHONPATH` before the site folders, and follows their `.pth` files.
    explicit ImportPath(const std::vector<fs::path>& site_packages);

    [[nodiscard]] const std::vector<fs::path>& folders() const { return folders_; }
    [[nodiscard]] std::optional<fs::path> find_module(std::string_view name) const;
    [[nodiscard]] std::optional<InstalledDistribution> find_distribution(
        std::string_view name) const;

private:
    bool add(const fs::path& folder);
    void add_site(const fs::path& folder);
    [[nodiscard]] std::optional<fs::path> find_editable(std::string_view name) const;

    std::vector<fs::path> folders_;
    /// The names in each of `folders_`.
    std::vector<Strings> listings_;
};

/// A distribution's name as it is compared: lower case, with one `-` for each run of `-_.`.
std::string normalized_distribution_name(std::string_view name);

/// The file or folder that gives the module `name`, which has no dots, in one folder.
std::optional<fs::path> find_module_in(const fs::path& folder, std::string_view name);

}  // namespace khub
