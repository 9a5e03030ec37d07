#include "check/python_process.hpp"

#include <algorithm>

#include "base/process.hpp"
#include "binary/native_library.hpp"

namespace khub {
namespace {

using Visibility = LoaderModel::Visibility;

void start_interpreter(PythonProcess& process, const fs::path& interpreter) {
    try {
        process.loader.start(interpreter);
    } catch (const Error& error) {
        // A wrapper script hides the real program, and `has_interpreter` says so.
        process.loader.pass_over(error);
        return;
    }
    const LoadedObjects& objects = process.loader.global_objects();
    process.has_interpreter = std::any_of(objects.begin(), objects.end(), [](const auto& object) {
        return object->file.defines("Py_Initialize");
    });
}

void load(PythonProcess& process, const fs::path& library, Visibility visibility) {
    try {
        process.loader.open(library, visibility, [&](const std::string& soname) {
            return process.framework_libraries(soname);
        });
    } catch (const Error& error) {
        // A kernel that needs this library will find it missing, with the cause.
        process.loader.pass_over(error);
    }
}

/// pip keeps the vendors' runtime libraries in packages of their own, and Torch loads them from
/// there when its search paths fail.
void add_vendor_folders(PythonProcess& process, const PythonEnvironment& python) {
    for (const fs::path& site : python.site_folders()) {
        process.loader.consult(site / "nvidia");
        for (const std::string& package : list_folder(site / "nvidia")) {
            process.framework_folders.push_back(site / "nvidia" / package / "lib");
        }
        for (const std::string& package : is_folder(site) ? list_folder(site) : Strings{}) {
            if (package.starts_with("_rocm_sdk") || package == "cusparselt") {
                process.framework_folders.push_back(site / package / "lib");
            }
        }
    }
    std::erase_if(process.framework_folders, [](const fs::path& path) { return !is_folder(path); });
}

void import_torch(PythonProcess& process, const InstalledTorch& torch) {
    process.loader.consult(torch.version_file);
    const bool all_global = get_nonempty_variable(torch_global_variable).has_value();
    const Visibility visibility = all_global ? Visibility::global : Visibility::local;
    load(process, torch.folder / "lib" / "libtorch_global_deps.so", Visibility::global);
    for (const std::string& name : list_folder(torch.folder)) {
        if (name.starts_with("_C.") && has_library_name(name)) {
            load(process, torch.folder / name, visibility);
            return;
        }
    }
    // Without its extension module nothing tells which libraries it loads.
    process.loader.consult(torch.folder / "lib");
    for (const std::string& name : list_folder(torch.folder / "lib")) {
        if (has_library_name(name)) {
            load(process, torch.folder / "lib" / name, visibility);
        }
    }
}

}  // namespace

PythonProcess PythonProcess::model(const PythonEnvironment& python, const std::string& machine,
                                   bool with_tvm_ffi) {
    PythonProcess process{LoaderModel(LoaderSettings::from_environment(machine))};
    start_interpreter(process, python.base_interpreter());
    if (const auto& torch = python.torch()) {
        process.framework_folders.push_back(torch->folder / "lib");
        add_vendor_folders(process, python);
        import_torch(process, *torch);
    }
    if (with_tvm_ffi && python.tvm_ffi()) {
        process.loader.consult(python.tvm_ffi()->version_file);
        // conda keeps the library with all the others.
        const fs::path own = python.tvm_ffi()->folder / "lib" / "libtvm_ffi.so";
        load(process, is_file(own) ? own : python.base_prefix() / "lib" / own.filename(),
             Visibility::global);
    }
    return process;
}

std::vector<fs::path> PythonProcess::framework_libraries(const std::string& soname) const {
    std::vector<fs::path> candidates;
    for (const fs::path& folder : framework_folders) {
        candidates.push_back(folder / soname);
    }
    return candidates;
}

}  // namespace khub
