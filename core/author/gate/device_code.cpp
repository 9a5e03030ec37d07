#include <fmt/format.h>

#include <algorithm>

#include "author/gate/build_check.hpp"

namespace khub {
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
