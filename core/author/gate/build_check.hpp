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

/// The state of one build while the pre-publish checks (the gate) run on it.
struct BuildCheck {
    const LocalBuild& build;
    /// Null without a manifest.
    const KernelSource* source;
    GateReport& report;
    BuildCode code;
    /// The libraries that could be read.
    Inspection inspection;
    /// Whether some file that is named like a library could not be read.
    bool has_unread_library = false;

    void error(std::string rule, std::string message) const;
    void warning(std::string rule, std::string message) const;
    /// An error if `is_error`, else a warning.
    void problem(bool is_error, std::string rule, std::string message) const;
};

/// Compares the digest with the files, and the name and metadata with each other and the manifest.
void check_declarations(BuildCheck& check);
/// Checks that the Python code imports, as far as that is independent of the environment. Traces
/// `check.code` as a side effect. `python` may be nullptr.
void check_python_code(BuildCheck& check, const PythonEnvironment* python, const Catalog& catalog);
/// Warns if the build was compiled for the CPU of the machine that built it.
void check_cpu_flags(const BuildCheck& check);
/// Checks the CPU architecture, the C++ ABI, the stable ABIs, manylinux and the needed libraries.
void check_abi(BuildCheck& check, const Strings& vendor_libraries);
/// Checks that the libraries' symbols resolve: exactly if `python` has the build's framework, else
/// as far as the symbols' names show. `backend` and `python` may be nullptr.
void check_linking(const BuildCheck& check, const Backend* backend, const PythonEnvironment* python,
                   const Strings& vendor_libraries);
/// Compares the declared archs and floors with the libraries.
void check_device_code(BuildCheck& check);
/// Those of `Inspection::archs` for which no library has machine code.
Strings archs_without_machine_code(const Inspection& inspection);
/// Checks that each declared operation exists, with its declared schema.
void check_operations(BuildCheck& check);

/// The operations in the build's metadata and in `[package]`. The metadata wins if both have a
/// name.
std::map<std::string, std::string> declared_operations(const LocalBuild& build,
                                                       const KernelSource* source);

inline constexpr std::size_t max_names_listed = 5;

/// "`a`, `b`, `c`, `d`, `e` and 2 more".
std::string list_some(const Strings& names);
/// Like `list_some`, with the symbols demangled.
std::string list_symbols(const SymbolNames& symbols);

}  // namespace khub
