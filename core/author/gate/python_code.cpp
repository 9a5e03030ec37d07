#include <fmt/format.h>

#include "author/gate/build_check.hpp"
#include "catalog/catalog.hpp"
#include "environment/python_environment.hpp"

namespace khub {
namespace {

/// The packages that a build may import: those that come with a framework, and its
/// `python-depends`.
Strings expected_packages(const BuildCheck& check, const Catalog& catalog) {
    // Torch's GPU wheels bring Triton, and both frameworks bring `typing_extensions`.
    Strings packages{"torch", "triton", "typing_extensions", "tvm_ffi", "mlx", "kernels"};
    for (const std::string& name :
         check.build.metadata ? check.build.metadata->needs.python_depends : Strings()) {
        const PythonPackage* known = catalog.find_python_package(name);
        packages.push_back(known != nullptr ? known->import_name.value_or("") : python_name(name));
    }
    return packages;
}

}  // namespace

void check_python_code(BuildCheck& check, const PythonEnvironment* python, const Catalog& catalog) {
    const VariantName& name = check.build.name;
    if (python == nullptr && check.code.is_package()) {
        check.warning("imports", "its Python code was not checked, since no Python was found");
        return;
    }
    if (python != nullptr) {
        check.code.trace_with(python->base_interpreter());
    }
    const Version version = python != nullptr ? python->version() : Version();
    for (const Reason& reason : check.code.judge_import("Python " + version.to_string()).reasons) {
        // An explicit `raise` at import is the author's intent.
        if (reason.topic == "raise") {
            continue;
        }
        // The build may be for a newer Python than this one, or for libkhub alone.
        const bool is_excused = (reason.topic == "syntax" && name.python > version) ||
                                (!check.code.is_package() && name.framework == Framework::tvm_ffi);
        check.problem(reason.verdict == Verdict::no && !is_excused, "imports", reason.text);
    }
    const Strings expected = expected_packages(check, catalog);
    Strings undeclared;
    for (const auto& [package, reach] : check.code.trace().packages) {
        if (reach == Reach::always && !contains(expected, package) &&
            !python->is_standard_module(package)) {
            undeclared.push_back(package);
        }
    }
    if (!undeclared.empty()) {
        check.warning("python-depends",
                      fmt::format("it always imports {}, which `python-depends` does not declare",
                                  list_some(undeclared)));
    }
}

}  // namespace khub
