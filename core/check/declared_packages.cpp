#include "check/declared_packages.hpp"

namespace khub {

DeclaredPackage find_declared_package(const std::string& name, const Catalog& catalog,
                                      const PythonEnvironment& python) {
    const PythonPackage* known = catalog.find_python_package(name);
    DeclaredPackage package{known != nullptr ? known->distribution : name, known != nullptr,
                            known != nullptr ? known->import_name : std::nullopt};
    if (const auto found = package.module ? python.find_module(*package.module) : std::nullopt) {
        package.place = is_file(*found / "__init__.py") ? *found / "__init__.py" : *found;
    } else if (const auto installed = python.find_distribution(package.distribution)) {
        // The package is installed, and code in a `.pth` file may put its module on the path.
        package.place = installed->folder;
    }
    return package;
}

std::string DeclaredPackage::describe_absence(const PythonEnvironment& python) const {
    return fmt::format("it needs `{}`, which is not installed; {}", distribution,
                       is_known ? fmt::format("add it with `{}`",
                                              shell_join(python.install_command({distribution})))
                                : "add its package yourself");
}

}  // namespace khub
