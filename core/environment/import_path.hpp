#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "environment/python_environment.hpp"

namespace khub {

/// Whether some Python from 3.9 on has this public module in its standard library.
bool is_listed_standard_module(std::string_view name);

/// A name that no kernel may take, whether it is installed or not.
bool is_reserved_module(std::string_view name);

/// Whether `import NAME` is valid Python, and `khub-kernel-NAME` a valid distribution's name.
bool is_linkable_name(std::string_view name);

/// Whether a kernel may take this name in any Python.
inline bool is_importable_name(std::string_view name) {
    return is_linkable_name(name) && !is_reserved_module(name) && !is_listed_standard_module(name);
}

/// Whether the text is a package's name with optional extras and versions, and not an option, a
/// path or a URL.
bool is_package_requirement(std::string_view text);

/// The folders of `sys.path` beyond the standard library, each listed once.
class ImportPath {
public:
    /// Puts `PYTHONPATH` before the site folders, and follows their `.pth` files.
    ImportPath(Root root, const std::vector<fs::path>& site_packages);

    [[nodiscard]] const std::vector<fs::path>& folders() const { return folders_; }
    [[nodiscard]] std::optional<fs::path> find_module(std::string_view name) const;
    [[nodiscard]] std::optional<InstalledDistribution> find_distribution(
        std::string_view name) const;

    /// The `.dist-info` or `.egg-info` of every distribution. If several folders have the same
    /// distribution, only the first counts.
    [[nodiscard]] std::vector<InstalledDistribution> distributions() const;

private:
    [[nodiscard]] InstalledDistribution describe(std::size_t index, const std::string& entry) const;
    bool add(const fs::path& folder);
    void add_site(const fs::path& folder);
    [[nodiscard]] std::optional<fs::path> find_editable(std::string_view name) const;

    Root root_;
    std::vector<fs::path> folders_;
    /// The names in each of `folders_`.
    std::vector<Strings> listings_;
};

/// A distribution's name as it is compared: lower case, with one `-` for each run of `-_.`.
std::string normalized_distribution_name(std::string_view name);

/// The file or folder in `folder` that provides the module `name`, which has no dots.
std::optional<fs::path> find_module_in(const fs::path& folder, std::string_view name,
                                       const Root& root = {});

}  // namespace khub
