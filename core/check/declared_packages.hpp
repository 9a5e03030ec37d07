#pragma once

#include <optional>
#include <string>

#include "catalog/catalog.hpp"
#include "environment/python_environment.hpp"

namespace khub {

inline constexpr std::string_view declared_package_topic = "python-depends";

/// One name of a build's `python-depends`, in one environment.
struct DeclaredPackage {
    /// What pip installs. If the catalog does not know the name, this is the name itself, which
    /// must not be passed to pip.
    std::string distribution;
    bool is_known = false;
    std::optional<std::string> module;
    /// One of the package's files. Absent if the package is not installed.
    std::optional<fs::path> place;

    [[nodiscard]] std::string describe_absence(const PythonEnvironment& python) const;
};

DeclaredPackage find_declared_package(const std::string& name, const Catalog& catalog,
                                      const PythonEnvironment& python);

}  // namespace khub
