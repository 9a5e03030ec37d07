#pragma once

#include <map>
#include <string>

#include "author/gate/gate.hpp"
#include "author/inspection.hpp"
#include "backend/backend.hpp"
#include "binary/abi_policy.hpp"
#include "check/build_code.hpp"
#include "format/metadata.hpp"

namespace khub {

class Catalog;

/// One build on its way through the gate's rules.
struct BuildCheck {
    const LocalBuild& build;
    /// Null without a manifest.
    const KernelSource* source;
    GateReport& report;
    BuildCode code;
    /// The libraries that could be read.
    Inspection inspection;
    /// Whether a file that is named like a library could not.
    bool has_unread_library = false;

    void error(std::string rule, std::string message) const;
    void warning(std::string rule, std::string message) const;
    /// An error if `is_error`, else a warning.
    void problem(bool is_error, std::string rule, std::string message) const;
};

/// The digest against the files, and the name and the metadata against each other and the manifest.
void check_declarations(BuildCheck& check);
/// That its Python code imports, as far as that does not depend on an environment. It traces
/// `check.code`. `python` may be nullptr.
void check_python_code(BuildCheck& check, const PythonEnvironment* python, const Catalog& catalog);
/// That it was not compiled for the CPU that built it.
void check_cpu_flags(const BuildCheck& check);
/// The machine, the C++ ABI, the stable ABIs, manylinux and the needed libraries.
void check_abi(BuildCheck& check, const Strings& vendor_libraries);
/// That its libraries find their symbols: for certain where `python` has the build's framework,
/// and else as far as the names tell. `backend` and `python` may be nullptr.
void check_linking(const BuildCheck& check, const Backend* backend, const PythonEnvironment* python,
                   const Strings& vendor_libraries);
/// The declared archs and floors against the libraries.
void check_device_code(BuildCheck& check);
/// Those of `Inspection::archs` for which no library has machine code.
Strings archs_without_machine_code(const Inspection& inspection);
/// That each declared operation is there, with its declared schema.
void check_operations(BuildCheck& check);

/// Those in the build's metadata and in `[package]`; for a name in both, the metadata's.
std::map<std::string, std::string> declared_operations(const LocalBuild& build,
                                                       const KernelSource* source);

inline constexpr std::size_t max_names_listed = 5;

/// "`a`, `b`, `c`, `d`, `e` and 2 more".
std::string list_some(const Strings& names);
/// The same, demangled.
std::string list_symbols(const SymbolNames& symbols);

}  // namespace khub
