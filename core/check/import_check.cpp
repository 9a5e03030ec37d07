#include "check/import_check.hpp"

#include <algorithm>

#include "binary/abi_policy.hpp"
#include "binary/native_library.hpp"
#include "check/hidden_libraries.hpp"
#include "check/loader_limits.hpp"

namespace khub {
namespace {

using Visibility = LoaderModel::Visibility;

void start_interpreter(PythonProcess& process, const fs::path& interpreter) {
    try {
        process.loader.start(interpreter);
    } catch (const Error& error) {
        // This fails if the interpreter is a wrapper script. `has_interpreter` then stays false.
        process.loader.pass_over(error);
        return;
    }
    const LoadedObjects& objects = process.loader.global_objects();
    process.has_interpreter = std::ranges::any_of(
        objects, [](const auto& object) { return object->file.defines("Py_Initialize"); });
}

void load(PythonProcess& process, const fs::path& library, Visibility visibility) {
    try {
        process.loader.open(library, visibility, [&](const std::string& soname) {
            return process.framework_libraries(soname);
        });
    } catch (const Error& error) {
        // If a kernel needs this library, the kernel's own check reports it as missing.
        process.loader.pass_over(error);
    }
}

/// pip installs the vendors' runtime libraries as separate packages. Torch loads them from those
/// packages when its search paths fail.
void add_vendor_folders(PythonProcess& process, const PythonEnvironment& python) {
    for (const fs::path& site : python.site_folders()) {
        process.loader.consult(site / "nvidia");
        for (const std::string& package : python.root().list(site / "nvidia")) {
            process.framework_folders.push_back(site / "nvidia" / package / "lib");
        }
        for (const std::string& package : python.root().list(site)) {
            if (package.starts_with("_rocm_sdk") || package == "cusparselt") {
                process.framework_folders.push_back(site / package / "lib");
            }
        }
    }
    std::erase_if(process.framework_folders,
                  [&](const fs::path& path) { return !python.root().has_folder(path); });
}

void import_torch(PythonProcess& process, const InstalledTorch& torch) {
    process.loader.consult(torch.version_file);
    const Root& root = process.loader.root();
    const bool all_global = root.variable(torch_global_variable).has_value();
    const Visibility visibility = all_global ? Visibility::global : Visibility::local;
    load(process, torch.folder / "lib" / "libtorch_global_deps.so", Visibility::global);
    for (const std::string& name : root.list(torch.folder)) {
        if (name.starts_with("_C.") && has_library_name(name)) {
            load(process, torch.folder / name, visibility);
            return;
        }
    }
    // Without Torch's `_C` extension module, we cannot tell which libraries Torch loads, so load
    // them all.
    process.loader.consult(torch.folder / "lib");
    for (const std::string& name : root.list(torch.folder / "lib")) {
        if (has_library_name(name)) {
            load(process, torch.folder / "lib" / name, visibility);
        }
    }
}

}  // namespace

PythonProcess PythonProcess::start(const PythonEnvironment& python, const std::string& machine) {
    PythonProcess process{LoaderModel(LoaderSettings::from_environment(machine, python.root()))};
    start_interpreter(process, python.base_interpreter());
    process.objects_at_start = process.loader.objects().size();
    if (const auto& torch = python.torch()) {
        process.framework_folders.push_back(torch->folder / "lib");
        add_vendor_folders(process, python);
    }
    return process;
}

PythonProcess PythonProcess::model(const PythonEnvironment& python, const std::string& machine,
                                   bool with_tvm_ffi) {
    PythonProcess process = start(python, machine);
    process.import_frameworks(python, with_tvm_ffi);
    return process;
}

void PythonProcess::import_frameworks(const PythonEnvironment& python, bool with_tvm_ffi) {
    if (const auto& torch = python.torch()) {
        import_torch(*this, *torch);
    }
    if (with_tvm_ffi && python.tvm_ffi()) {
        loader.consult(python.tvm_ffi()->version_file);
        // conda puts the library in the environment's `lib`, not in the package.
        const fs::path own = python.tvm_ffi()->folder / "lib" / "libtvm_ffi.so";
        load(*this,
             python.root().has_file(own) ? own : python.base_prefix() / "lib" / own.filename(),
             Visibility::global);
    }
}

std::vector<fs::path> PythonProcess::framework_libraries(const std::string& soname) const {
    std::vector<fs::path> candidates;
    for (const fs::path& folder : framework_folders) {
        candidates.push_back(folder / soname);
    }
    return candidates;
}

namespace {

constexpr std::size_t max_symbols_named = 3;

bool is_python_extension(const ElfFile& file) {
    const auto exports = file.exports();
    return std::ranges::any_of(exports,
                               [](std::string_view name) { return name.starts_with("PyInit_"); });
}

}  // namespace

Judgement ImportCheck::run(const Context& context, PythonProcess& process,
                           const std::string& library) {
    ImportCheck check(context, process);
    try {
        check.check(library);
    } catch (const Error& error) {
        process.loader.pass_over(error);
        check.judgement_.add(Verdict::no, "binary",
                             replace_all(error.message(), (context.folder / "").string(), ""));
    }
    return check.judgement_;
}

ImportCheck::ImportCheck(const Context& context, PythonProcess& process)
    : context_(context),
      process_(process),
      missing_before_(missing_libraries(process.loader, process.loader.objects())) {}

void ImportCheck::check(const std::string& library) {
    const LoadGroup group =
        process_.loader.open(context_.folder / library, LoaderModel::Visibility::local, fallback());
    const LoadedObject& root = *group.members.front();
    if (!root.file.is_shared_library()) {
        add(Verdict::no, "binary", root, "is not a shared library");
        return;
    }
    for (const auto& object : group.fresh) {
        judge_limits(*object);
        if (object->from_fallback) {
            add(Verdict::unproven, "library", *object->needed_by,
                fmt::format("needs {}, which the loader finds only if Python has loaded it first",
                            object->path.filename().string()));
        }
    }
    std::vector<LinkFault> symbols;
    std::size_t versions = 0;
    for (const LinkFault& fault : find_link_faults(process_.loader, group)) {
        if (fault.kind == LinkFault::Kind::library) {
            judge_library(fault);
        } else if (fault.kind == LinkFault::Kind::symbol) {
            symbols.push_back(fault);
        } else if (++versions <= max_symbols_named) {
            // Which copy of a library wins depends on what the interpreter has loaded.
            add(process_.has_interpreter ? Verdict::no : Verdict::unproven, "symbol-version",
                *fault.needed_by, explain_in(fault, group));
        }
    }
    // Skip the symbols if the verdict is already `no`: a missing library makes its symbols missing
    // too.
    if (judgement_.verdict() != Verdict::no && !symbols.empty()) {
        judge_symbols(symbols, group);
    }
    if (judgement_.verdict() != Verdict::no && context_.is_named_cxx98) {
        std::vector<std::string_view> imports;
        for (const ElfImport& symbol : root.file.imports()) {
            imports.push_back(symbol.weak ? "" : symbol.name);
        }
        if (const auto symbol = find_cxx11_abi_symbol(imports)) {
            add(Verdict::no, "label", root,
                fmt::format("needs `{}`, but the build's name says cxx98", demangle(*symbol)));
        }
    }
}

void ImportCheck::judge_limits(const LoadedObject& object) {
    const LoaderModel& loader = process_.loader;
    Judgement limits = judge_for_host(object.file, context_.host, &loader);
    if (const auto reason = judge_static_tls(object, loader, process_.objects_at_start)) {
        limits.reasons.push_back(*reason);
    }
    for (const Reason& reason : limits.reasons) {
        add(reason.verdict, reason.topic, object, reason.text);
    }
}

LoaderModel::Fallback ImportCheck::fallback() const {
    return [this](const std::string& soname) { return preloadable(soname); };
}

std::string ImportCheck::explain_in(const LinkFault& fault, const LoadGroup& group) const {
    return explain(fault, process_.loader) +
           blame_library_path(fault, group, process_.loader, fallback());
}

bool ImportCheck::names(const std::string& library) const {
    return std::ranges::any_of(context_.trace.named_libraries, [&](const auto& named) {
        return library_stem(named.first) == library_stem(library);
    });
}

/// The files for `soname` that Python code may load by path before the kernel's library needs them.
std::vector<fs::path> ImportCheck::preloadable(const std::string& soname) const {
    std::vector<fs::path> candidates = process_.framework_libraries(soname);
    for (const std::string& library : context_.libraries) {
        if (fs::path(library).filename() == soname && (names(library) || uses("ctypes"))) {
            candidates.push_back(context_.folder / library);
        }
    }
    for (const auto& [package, reach] : context_.trace.packages) {
        if (const auto folder = context_.python.find_module(package)) {
            candidates.push_back(*folder / soname);
            candidates.push_back(*folder / "lib" / soname);
            candidates.push_back(folder->parent_path() / (package + ".libs") / soname);
        }
    }
    return candidates;
}

bool ImportCheck::imports_other_packages() const {
    return std::ranges::any_of(context_.trace.packages, [&](const auto& imported) {
        const auto& [package, reach] = imported;
        return reach != Reach::later && !contains(Strings{"torch", "tvm_ffi", "numpy"}, package) &&
               context_.python.find_module(package).has_value();
    });
}

void ImportCheck::judge_library(const LinkFault& fault) {
    const LoadedObject& object = *fault.needed_by;
    if (contains(context_.driver_libraries, fault.name)) {
        add(Verdict::unproven, "driver", object,
            fmt::format("needs {}, which comes with the driver and is not on this machine",
                        fault.name));
    } else if (contains(missing_before_, fault.name)) {
        add(Verdict::unproven, "library", object,
            fmt::format("needs {}, which was not found, though the framework needs it too",
                        fault.name));
    } else if (names(fault.name) && uses("ctypes")) {
        add(Verdict::unproven, "library", object,
            fmt::format("needs {}, which was not found, though the build's Python code may load it",
                        fault.name));
    } else {
        add(Verdict::no, "library", object, explain(fault, process_.loader));
    }
}

std::optional<std::string> ImportCheck::doubt(const LinkFault& fault, const Doubts& doubts) const {
    const std::string owner = fault.library.empty() ? usual_owner(fault.name) : fault.library;
    if (!process_.has_interpreter && (owner.empty() || owner == python_owner)) {
        return "the interpreter's own symbols could not be read";
    }
    if (!doubts.gaps.empty() && owner != python_owner &&
        process_.loader.find_loaded(owner) == nullptr) {
        return fmt::format("it may be in {}, which was not found", doubts.gaps.front());
    }
    if (fault.only_called && doubts.binds_lazily) {
        return "the library loads, but a call that reaches this function ends the process";
    }
    if (uses("RTLD_GLOBAL") ||
        (owner.empty() && !fault.name.starts_with("_Z") && doubts.imports_other_packages)) {
        return "the build's Python code may load a library that has it";
    }
    return std::nullopt;
}

void ImportCheck::judge_symbols(const std::vector<LinkFault>& faults, const LoadGroup& group) {
    LoadedObjects visible = process_.loader.global_objects();
    visible.insert(visible.end(), group.members.begin(), group.members.end());
    Strings gaps = missing_libraries(process_.loader, visible);
    const bool driver_is_absent = std::erase_if(gaps, [&](const std::string& name) {
                                      return contains(context_.driver_libraries, name);
                                  }) > 0;

    const Doubts doubts{gaps,
                        uses("RTLD_LAZY") || (context_.is_for_tvm_ffi &&
                                              !is_python_extension(group.members.front()->file)),
                        imports_other_packages()};

    std::map<Verdict, std::size_t> counts;
    for (const LinkFault& fault : faults) {
        // Drivers have a C interface, so a missing driver cannot explain a missing C++ symbol.
        const auto matches = [&](const std::string& pattern) {
            return glob_match(pattern, fault.name);
        };
        if (driver_is_absent && fault.library.empty() && !fault.name.starts_with("_Z") &&
            (context_.driver_symbols.empty() ||
             std::ranges::any_of(context_.driver_symbols, matches)) &&
            usual_owner(fault.name).empty()) {
            if (judgement_.reasons.empty()) {
                add(Verdict::unproven, "driver", *fault.needed_by,
                    fmt::format("needs `{}`, which may come with the driver", fault.name));
            }
            continue;
        }
        const auto excuse = doubt(fault, doubts);
        const Verdict verdict = excuse ? Verdict::unproven : Verdict::no;
        if (++counts[verdict] <= max_symbols_named) {
            add(verdict, "symbol", *fault.needed_by,
                explain_in(fault, group) + (excuse ? "; " + *excuse : ""));
        }
    }
    for (const auto& [verdict, count] : counts) {
        if (count > max_symbols_named) {
            add(verdict, "symbol", *group.members.front(),
                "lacks " + count_of(count - max_symbols_named, "more symbol"));
        }
    }
}

void ImportCheck::add(Verdict verdict, std::string topic, const LoadedObject& object,
                      const std::string& text) {
    const std::string name = replace_all(object.path.string(), (context_.folder / "").string(), "");
    judgement_.add(verdict, std::move(topic), fmt::format("`{}` {}", name, text));
}

}  // namespace khub
