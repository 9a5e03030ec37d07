#include <fmt/format.h>

#include "author/gate/build_check.hpp"
#include "binary/abi_policy.hpp"
#include "binary/link_faults.hpp"

namespace khub {
namespace {

std::string list_symbols(const SymbolNames& symbols) {
    Strings names;
    for (const std::string_view symbol : symbols) {
        names.push_back(names.size() < max_names_listed ? demangle(symbol) : "");
    }
    return list_some(names);
}

void check_machine(const BuildCheck& check, const InspectedLibrary& inspected) {
    const VariantName& name = check.build.name;
    const NativeLibrary& library = inspected.library;
    const std::string real = fmt::format("`{}` is for {} {}", inspected.name,
                                         join(library.machines, " and "), library.os);
    if (!name.is_compiled()) {
        check.problem(check.code.always_names(inspected.name), "machine",
                      fmt::format("its name says that it runs on any machine, but {}", real));
    } else if (library.os != name.os || !contains(library.machines, name.machine)) {
        check.error("machine",
                    fmt::format("its name says {} {}, but {}", name.machine, name.os, real));
    }
}

void check_cxx_abi(const BuildCheck& check, const InspectedLibrary& inspected) {
    const std::optional<bool> cxx11 = check.build.name.cxx11_abi;
    if (!cxx11) {
        return;
    }
    if (const auto symbol = *cxx11 ? find_cxx98_abi_symbol(inspected.library)
                                   : find_cxx11_abi_symbol(inspected.library.imports)) {
        check.error("cxx-abi", fmt::format("its name says {}, but `{}` needs `{}` of the {} ABI",
                                           *cxx11 ? "cxx11" : "cxx98", inspected.name,
                                           demangle(*symbol), *cxx11 ? "cxx98" : "cxx11"));
    }
}

// Every compiled kernel is meant to keep to abi3, but only some names promise it.
void check_python_abi(const BuildCheck& check, const InspectedLibrary& inspected) {
    const std::optional<Version>& named = check.build.name.python;
    const Version oldest = named.value_or(Version{3, 9});
    const StableAbiBreaks breaks = check_python_stable_abi(inspected.library.imports, oldest);
    if (!breaks.outside.empty()) {
        check.problem(named || contains(inspected.name, ".abi3"), "abi3",
                      fmt::format("`{}` uses symbols outside Python's stable ABI (abi3): {}",
                                  inspected.name, list_symbols(breaks.outside)));
    }
    if (!breaks.too_new.empty()) {
        check.problem(named.has_value(), "abi3",
                      fmt::format("`{}` needs the abi3 of Python {}, not {}, for {}",
                                  inspected.name, breaks.needs.to_string(), oldest.to_string(),
                                  list_symbols(breaks.too_new)));
    }
    if (!named && contains(inspected.name, ".cpython-")) {
        check.warning("abi3", fmt::format("`{}` is not named for abi3, so only one version of "
                                          "Python imports it",
                                          inspected.name));
    }
}

void check_torch_abi(const BuildCheck& check, const InspectedLibrary& inspected) {
    const VariantName& name = check.build.name;
    if (name.framework != Framework::torch_stable_abi || !name.framework_version) {
        return;
    }
    const StableAbiBreaks breaks =
        check_torch_stable_abi(inspected.library.imports, *name.framework_version);
    if (!breaks.outside.empty()) {
        check.error("torch-stable-abi",
                    fmt::format("`{}` uses symbols outside Torch's stable ABI: {}", inspected.name,
                                list_symbols(breaks.outside)));
    }
    if (!breaks.too_new.empty()) {
        check.error("torch-stable-abi",
                    fmt::format("`{}` needs the stable ABI of Torch {}, not {}, for {}",
                                inspected.name, breaks.needs.to_string(),
                                name.framework_version->to_string(), list_symbols(breaks.too_new)));
    }
}

void check_system_floor(const BuildCheck& check, const InspectedLibrary& inspected) {
    if (!inspected.library.elf) {
        if (!inspected.floors.contains("macos")) {
            check.warning("macos", fmt::format("`{}` names no minimum macOS", inspected.name));
        }
        return;
    }
    Strings needs;
    for (const ManylinuxExcess& excess : check_manylinux(*inspected.library.elf)) {
        needs.push_back(fmt::format(
            "{}{}{}", excess.version,
            excess.symbol.empty() ? "" : fmt::format(" for `{}`", demangle(excess.symbol)),
            excess.limit.empty() ? "" : fmt::format(" (the limit is {})", excess.limit)));
    }
    if (!needs.empty()) {
        check.warning("manylinux", fmt::format("`{}` is beyond manylinux_2_28: it needs {}",
                                               inspected.name, join(needs, ", ")));
    }
}

void check_needed_libraries(const BuildCheck& check, const Strings& vendor_libraries) {
    Strings unknown;
    for (const std::string& name : check.inspection.needs()) {
        if (library_stem(name).starts_with("libpython")) {
            check.error("libraries", fmt::format("it is linked against {}, which ties it to one "
                                                 "Python, and which many Pythons do not have",
                                                 name));
        } else if (!is_system_library(name) && !contains(vendor_libraries, name) &&
                   (name.starts_with('/') || !is_framework_library(name))) {
            unknown.push_back(name);
        }
    }
    if (!unknown.empty()) {
        check.warning("libraries", fmt::format("it needs {}, which neither the system, the "
                                               "framework nor the build itself brings",
                                               list_some(unknown)));
    }
}

}  // namespace

void check_abi(BuildCheck& check, const Strings& vendor_libraries) {
    for (const InspectedLibrary& inspected : check.inspection.libraries) {
        check_machine(check, inspected);
        check_cxx_abi(check, inspected);
        check_python_abi(check, inspected);
        check_torch_abi(check, inspected);
        check_system_floor(check, inspected);
    }
    check_needed_libraries(check, vendor_libraries);
}

namespace {

constexpr std::string_view ptx_suffix = "+PTX";

std::string without_ptx(const std::string& arch) {
    return arch.ends_with(ptx_suffix) ? arch.substr(0, arch.size() - ptx_suffix.size()) : arch;
}

/// The archs that have machine code. A plugin that gives no details is taken at its `archs`.
Strings machine_code(const Inspection& inspection) {
    Strings archs;
    for (const InspectedLibrary& inspected : inspection.libraries) {
        for (const DeviceCode& code : inspected.code) {
            if (code.kind != "ptx" && code.kind != "lto") {
                add_unique(archs, code.arch);
            }
        }
        for (const std::string& arch : inspected.code.empty() ? inspected.archs : Strings{}) {
            add_unique(archs, without_ptx(arch));
        }
    }
    return archs;
}

void check_archs(const BuildCheck& check, const Strings& declared) {
    for (const InspectedLibrary& inspected : check.inspection.libraries) {
        if (inspected.unreadable) {
            check.warning("archs", fmt::format("the archs of `{}` were not checked: {}",
                                               inspected.name, *inspected.unreadable));
            return;
        }
    }
    const Strings found = check.inspection.archs();
    if (found.empty()) {
        // Device code can also be compiled at run time, or kept as data.
        if (!declared.empty()) {
            check.warning("archs", fmt::format("it declares the archs {}, but no device code was "
                                               "found in its libraries",
                                               join(declared, ", ")));
        }
        return;
    }
    const Strings compiled = machine_code(check.inspection);
    Strings absent;
    Strings undeclared = compiled;
    for (const std::string& arch : declared) {
        std::erase(undeclared, without_ptx(arch));
        if (!contains(arch.ends_with(ptx_suffix) ? found : compiled, arch)) {
            absent.push_back(arch);
        } else if (!contains(compiled, without_ptx(arch))) {
            check.warning("archs", fmt::format("it declares {}, but has only the PTX, which every "
                                               "user's driver must compile first",
                                               arch));
        }
    }
    if (!absent.empty()) {
        Strings real;
        for (const std::string& arch : found) {
            real.push_back(contains(compiled, without_ptx(arch))
                               ? arch
                               : fmt::format("only PTX for {}", without_ptx(arch)));
        }
        check.error("archs", fmt::format("it declares {} in `archs`, but its libraries hold {}",
                                         join(absent, ", "), join(real, ", ")));
    }
    if (!undeclared.empty()) {
        check.warning("archs", fmt::format("it has code for {}, which `archs` does not declare, so "
                                           "installs may pass it over on those devices",
                                           join(undeclared, ", ")));
    }
}

}  // namespace

void check_device_code(BuildCheck& check) {
    if (!check.build.metadata || check.inspection.libraries.empty()) {
        return;
    }
    const BuildNeeds& needs = check.build.metadata->needs;
    if (needs.archs && !check.has_unread_library) {
        check_archs(check, *needs.archs);
    }
    for (const auto& [name, measured] : check.inspection.floors()) {
        const auto recorded = needs.floors.find(name);
        if (recorded != needs.floors.end() && recorded->second < measured) {
            check.error("floors",
                        fmt::format("{} says that {} {} is enough, but it needs {}", metadata_file,
                                    name, recorded->second.to_string(), measured.to_string()));
        }
    }
}

}  // namespace khub
