#include <fmt/format.h>

#include <algorithm>

#include "author/build/kernel_source.hpp"
#include "author/gate/build_check.hpp"
#include "binary/abi_policy.hpp"
#include "binary/link_faults.hpp"
#include "check/loader_limits.hpp"

namespace khub {

std::string list_symbols(const SymbolNames& symbols) {
    Strings names;
    for (const std::string_view symbol : symbols) {
        names.push_back(names.size() < max_names_listed ? demangle(symbol) : "");
    }
    return list_some(names);
}

namespace {

void check_machine(const BuildCheck& check, const InspectedLibrary& inspected) {
    const VariantName& name = check.build.name;
    const NativeLibrary& library = inspected.library;
    const std::string real = fmt::format("`{}` is for {} {}", inspected.name,
                                         join(library.machines, " and "), library.os);
    if (!name.is_compiled()) {
        check.problem(check.code.reach_of(inspected.name) == Reach::always, "machine",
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

// Every compiled kernel should keep to abi3, but a breach is an error only if a name promises abi3.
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
        check.warning("manylinux", fmt::format("`{}` is beyond manylinux_2_28: it needs {}; `khub "
                                               "build --release` builds for older systems too",
                                               inspected.name, join(needs, ", ")));
    }
}

void check_borrowed_symbols(const BuildCheck& check, const InspectedLibrary& inspected) {
    if (!inspected.library.elf) {
        return;
    }
    SymbolNames symbols;
    Strings versions;
    for (const ManylinuxExcess& excess : find_borrowed_libstdcxx_symbols(*inspected.library.elf)) {
        // The build may bring a libstdc++ of its own.
        if (std::ranges::none_of(check.inspection.libraries, [&](const InspectedLibrary& other) {
                return other.library.elf && other.library.elf->defines(excess.symbol);
            })) {
            symbols.push_back(excess.symbol);
            add_unique(versions, std::string(excess.version));
        }
    }
    if (!symbols.empty()) {
        std::ranges::sort(versions);
        check.warning(
            "manylinux",
            fmt::format("`{}` is beyond manylinux_2_28: it needs {} of libstdc++ ({}) without a "
                        "symbol version, so an older system loads it only while Torch happens to "
                        "export them; link libstdc++ before Torch's libraries, as `khub build "
                        "--release` does",
                        inspected.name, list_symbols(symbols), join(versions, ", ")));
    }
}

void check_search_paths(const BuildCheck& check, const InspectedLibrary& inspected) {
    const Strings& folders = inspected.library.search_paths;
    Strings foreign;
    for (const std::string& folder : folders) {
        const std::string first = folder.substr(0, folder.find('/'));
        // The dynamic loader ignores an empty RPATH, but an empty entry in one means the current
        // folder.
        if (!contains(Strings{"$ORIGIN", "${ORIGIN}", "@loader_path", "@executable_path"}, first) &&
            folders != Strings{""}) {
            add_unique(foreign, folder.empty() ? "." : folder);
        }
    }
    if (!foreign.empty()) {
        check.warning("rpath",
                      fmt::format("`{}` makes every user's loader search {} first; an RPATH should "
                                  "start with `{}`",
                                  inspected.name, list_some(foreign),
                                  inspected.library.elf ? "$ORIGIN" : "@loader_path"));
    }
}

/// Warns about libraries that would not load on some of the machines that the build's name covers.
void check_loader_demands(const BuildCheck& check, const InspectedLibrary& inspected) {
    const std::optional<ElfFile>& elf = inspected.library.elf;
    if (!elf) {
        return;
    }
    if (elf->needs_executable_stack()) {
        check.warning("loader", fmt::format("`{}` needs an executable stack, which glibc 2.41 and "
                                            "newer refuse; link it with `-z noexecstack`",
                                            inspected.name));
    }
    if (elf->machine() == "aarch64" && elf->page_limits().stated < largest_aarch64_page) {
        check.warning("loader", fmt::format("`{}` does not load with the 64 KiB pages of Grace and "
                                            "RHEL 8; link it with `-z max-page-size=65536`",
                                            inspected.name));
    }
    if (const std::uint64_t bytes = elf->static_tls_bytes(); bytes > 0) {
        check.warning("loader", fmt::format("`{}` needs {} of static TLS, of which a process has "
                                            "little to spare; leave out `-ftls-model=initial-exec`",
                                            inspected.name, format_size(bytes)));
    }
    const bool states_needs =
        check.build.metadata && !check.build.metadata->needs.predicate.is_null();
    if (elf->x86_level() > 2 && !states_needs) {
        check.warning("cpu",
                      fmt::format("`{}` is marked for x86-64-v{}, but no `requires` keeps it "
                                  "from older CPUs",
                                  inspected.name, elf->x86_level()));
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
        check_borrowed_symbols(check, inspected);
        check_search_paths(check, inspected);
        check_loader_demands(check, inspected);
    }
    check_needed_libraries(check, vendor_libraries);
}

void check_cpu_flags(const BuildCheck& check) {
    if (check.source == nullptr || !check.build.name.is_compiled()) {
        return;
    }
    const Manifest& manifest = check.source->manifest;
    Strings flags = manifest.framework.cxx_flags;
    for (const KernelTable& table : manifest.kernels) {
        if (table.backend == check.build.name.backend) {
            flags.insert(flags.end(), table.cxx_flags.begin(), table.cxx_flags.end());
            flags.insert(flags.end(), table.device_flags.begin(), table.device_flags.end());
        }
    }
    // Search the joined text, since a device compiler forwards flags: `-Xcompiler=-march=native`.
    const std::string text = join(flags, " ");
    for (const char* flag : {"-march=native", "-mcpu=native", "-xHost"}) {
        if (contains(text, flag)) {
            check.warning("cpu", fmt::format("{} compiles it with `{}`, so it may crash on any CPU "
                                             "that is older than the one that built it",
                                             manifest_file, flag));
        }
    }
}

namespace {

constexpr std::string_view ptx_suffix = "+PTX";

std::string without_ptx(const std::string& arch) {
    return arch.ends_with(ptx_suffix) ? arch.substr(0, arch.size() - ptx_suffix.size()) : arch;
}

/// The archs that have machine code. If a plugin lists no `code`, all its `archs` are assumed to.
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

Strings archs_without_machine_code(const Inspection& inspection) {
    const Strings compiled = machine_code(inspection);
    Strings archs = inspection.archs();
    std::erase_if(archs, [&](const std::string& arch) {
        return !arch.ends_with(ptx_suffix) || contains(compiled, without_ptx(arch));
    });
    return archs;
}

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
