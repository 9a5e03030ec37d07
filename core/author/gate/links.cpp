#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "author/gate/build_check.hpp"
#include "backend/backends.hpp"
#include "binary/abi_policy.hpp"
#include "binary/link_faults.hpp"
#include "check/link_check.hpp"
#include "install/this_machine.hpp"

namespace khub {
namespace {

/// Whether the environment has the framework that the build is named for. A nightly gives
/// `unproven`, because its symbols may differ from the release's.
Verdict has_framework_of(const VariantName& name, const Backend& backend,
                         const PythonEnvironment& python) {
    Machine machine = machine_of(backend.kind(), {Target(backend.kind())}, this_platform());
    describe_environment(machine, python);
    if (machine.kind.is_host) {
        // A Torch for any GPU has the CPU's libraries too.
        machine.torch_backend.clear();
    }
    return judge_name(name, machine).verdict();
}

/// Reports what an install would find when it loads the libraries and resolves their symbols.
/// Returns whether the check got as far as the symbols.
bool check_against_framework(const BuildCheck& check, const PythonEnvironment& python,
                             const Strings& vendor_libraries, bool is_certain) {
    // A system or vendor library that is missing on this machine is not the build's fault.
    Strings may_be_absent = vendor_libraries;
    bool needs_unknown_library = false;
    for (const std::string& name : check.inspection.needs()) {
        if (is_system_library(name) || library_stem(name) == "libgomp") {
            may_be_absent.push_back(name);
        } else if (!contains(vendor_libraries, name) && !is_framework_library(name)) {
            needs_unknown_library = true;
        }
    }
    const LoadOrder order = LoadOrder::of(check.code, check.build.name, &python);
    const Target any_host;
    const LinkCheck result = check_links(
        {check.code, order, check.build.name, any_host, may_be_absent, check.build.folder}, python);
    bool reached_symbols = result.symbols_checked;
    for (const Reason& reason : result.judgement.reasons) {
        const bool fails = reason.verdict == Verdict::no;
        // The rule `libraries` reports unknown libraries, and `manylinux` reports symbol versions.
        if (reason.topic == "symbol" ||
            (reason.topic == "library" && fails && !needs_unknown_library)) {
            check.problem(fails && is_certain, "links", reason.text);
        } else if (fails) {
            reached_symbols = false;
        }
    }
    return reached_symbols;
}

/// Detects a forgotten source file without the framework: it leaves a C++ symbol that is neither
/// defined in the build nor in the namespace of a library that the build needs.
void check_own_symbols(const BuildCheck& check, const Strings& vendor_libraries) {
    if (std::ranges::any_of(check.inspection.needs(), [&](const std::string& name) {
            return !is_system_library(name) && !is_framework_library(name) &&
                   !contains(vendor_libraries, name);
        })) {
        return;
    }
    std::set<std::string_view> defined;
    for (const InspectedLibrary& inspected : check.inspection.libraries) {
        defined.insert(inspected.library.exports.begin(), inspected.library.exports.end());
    }
    for (const InspectedLibrary& inspected : check.inspection.libraries) {
        SymbolNames missing;
        for (const ElfImport& symbol :
             inspected.library.elf ? inspected.library.elf->imports() : std::vector<ElfImport>()) {
            if (!symbol.weak && symbol.version.empty() && symbol.use != ElfImport::Use::never &&
                !defined.contains(symbol.name) && is_own_cxx_symbol(symbol.name)) {
                missing.push_back(symbol.name);
            }
        }
        if (!missing.empty()) {
            check.warning("links",
                          fmt::format("`{}` needs {}, which neither the build nor, by its name, "
                                      "the framework defines; a source file may be missing",
                                      inspected.name, list_symbols(missing)));
        }
    }
}

}  // namespace

void check_linking(const BuildCheck& check, const Backend* backend, const PythonEnvironment* python,
                   const Strings& vendor_libraries) {
    if (check.inspection.libraries.empty() || check.has_unread_library ||
        !check.build.name.is_compiled()) {
        return;
    }
    const Verdict at_hand = backend != nullptr && python != nullptr
                                ? has_framework_of(check.build.name, *backend, *python)
                                : Verdict::no;
    if (at_hand == Verdict::no ||
        !check_against_framework(check, *python, vendor_libraries, at_hand == Verdict::yes)) {
        check_own_symbols(check, vendor_libraries);
    }
}

}  // namespace khub
