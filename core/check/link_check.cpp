#include "check/link_check.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/process.hpp"
#include "binary/native_library.hpp"
#include "check/import_check.hpp"
#include "environment/host_platform.hpp"

namespace khub {
namespace {

/// A build's libraries, by whether importing the build is sure to load them.
struct LoadOrder {
    Strings at_import;
    /// Loaded by a call, inside a `try`, or never.
    Strings perhaps;
    /// Modules that it has only for other versions of Python.
    Strings absent_modules;
};

bool is_this_machine(const VariantName& variant) {
    const HostPlatform here = this_platform();
    return here.os == "linux" && variant.os == here.os && variant.machine == here.machine;
}

bool is_for_another_python(const std::string& library, const PythonEnvironment& python) {
    const std::string own_tag =
        fmt::format(".cpython-{}{}{}-", python.version().major(), python.version().minor(),
                    python.free_threaded() ? "t" : "");
    return contains(library, ".cpython-") && !contains(library, own_tag);
}

/// Those of `libraries` that no other one needs.
Strings roots_of(const fs::path& folder, Strings libraries) {
    std::set<std::string> needed;
    for (const std::string& library : libraries) {
        try {
            const ElfFile file = ElfFile::open(folder / library);
            needed.insert(file.needed().begin(), file.needed().end());
        } catch (const Error& error) {
            // Otherwise its own check says what is wrong with it.
            if (error.is_system_fault()) {
                throw;
            }
        }
    }
    std::erase_if(libraries, [&](const std::string& library) {
        return needed.contains(fs::path(library).filename().string());
    });
    return libraries;
}

LoadOrder load_order(const fs::path& folder, BuildCode& code, const PythonEnvironment& python) {
    LoadOrder order;
    Strings others;
    Strings for_other_pythons;
    std::set<std::string> stems;
    for (const std::string& library : code.libraries()) {
        const bool named = code.always_names(library);
        if (!named && !ElfFile::is_elf(MappedFile(folder / library).bytes())) {
            continue;
        }
        const bool imported = named || code.has_build_id(library);
        // Only `import` goes by the tag: a library that is loaded by its path may have any name.
        const bool is_foreign = is_for_another_python(library, python) && !code.names_file(library);
        if (is_foreign && imported) {
            for_other_pythons.push_back(library);
        } else if (!is_foreign) {
            stems.insert(library_stem(library));
            (imported ? order.at_import : others).push_back(library);
        }
    }
    for (const std::string& library : for_other_pythons) {
        if (!stems.contains(library_stem(library))) {
            order.absent_modules.push_back(library);
        }
    }
    order.perhaps = roots_of(folder, others);
    // A build's only library is the kernel, unless its code is seen to load it on some condition.
    if (order.at_import.empty() && order.perhaps.size() == 1 &&
        !code.names_conditionally(order.perhaps.front())) {
        std::swap(order.at_import, order.perhaps);
    }
    return order;
}

}  // namespace

LinkCheck check_links(const fs::path& folder, const VariantName& variant,
                      const PythonEnvironment& python, const Strings& driver_libraries) {
    LinkCheck result;
    if (!variant.is_compiled()) {
        return result;
    }
    if (!is_this_machine(variant)) {
        result.judgement.add(Verdict::unproven, "link-check",
                             fmt::format("libraries for {} {} cannot be link-checked here",
                                         variant.machine, variant.os));
        return result;
    }
    const fs::path root = fs::canonical(folder);
    BuildCode code(root);
    const LoadOrder order = load_order(root, code, python);
    for (const std::string& library : order.absent_modules) {
        result.judgement.add(
            Verdict::no, "binary",
            fmt::format("`{}` is not for Python {}", library, python.version().to_string()));
    }
    if (order.at_import.empty() && order.perhaps.empty()) {
        return result;
    }

    PythonProcess process = PythonProcess::model(
        python, variant.machine,
        variant.framework == Framework::tvm_ffi || code.imports().contains("tvm_ffi"));
    const ImportCheck::Context context{root, variant, python, driver_libraries, code};
    for (const std::string& library : order.at_import) {
        result.judgement.merge(ImportCheck::run(context, process, library));
    }
    for (const std::string& library : order.perhaps) {
        PythonProcess fork = process;
        for (const Reason& reason : ImportCheck::run(context, fork, library).reasons) {
            result.judgement.add(
                Verdict::unproven, reason.topic,
                reason.text +
                    (reason.verdict == Verdict::no ? "; the import may not load it" : ""));
        }
    }
    result.symbols_checked = true;
    result.is_lasting = !process.loader.was_denied_access();
    for (const fs::path& path : process.loader.consulted()) {
        if (path != root && !path.string().starts_with((root / "").string())) {
            result.consulted.push_back(path);
        }
    }
    return result;
}

std::string link_check_variables() {
    std::string text;
    for (const char* name : {"LD_LIBRARY_PATH", "LD_PRELOAD", torch_global_variable}) {
        if (const auto value = get_nonempty_variable(name)) {
            text += fmt::format("{}={}\n", name, *value);
        }
    }
    return text;
}

}  // namespace khub
