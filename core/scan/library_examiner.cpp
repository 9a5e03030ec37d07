#include "scan/library_examiner.hpp"

#include <algorithm>

#include "backend/backends.hpp"
#include "binary/native_library.hpp"
#include "check/loader_limits.hpp"

namespace khub {
namespace {

bool has_other_pythons_tag(const std::string& path, const PythonEnvironment& python) {
    const std::string name = fs::path(path).filename();
    const std::string own =
        fmt::format(".cpython-{}{}{}-", python.version().major(), python.version().minor(),
                    python.free_threaded() ? "t" : "");
    return (contains(name, ".cpython-") && !contains(name, own)) || contains(name, ".pypy");
}

/// In development packages, `libfoo.so` may be a short linker script that names `libfoo.so.1`.
bool is_linker_script(std::string_view bytes) {
    constexpr std::size_t max_script_bytes = 4096;
    return bytes.size() < max_script_bytes &&
           (contains(bytes, "INPUT") || contains(bytes, "GROUP"));
}

/// Whether it is a library for a system that `ElfFile` does not read: macOS, or a 32-bit CPU.
bool is_for_another_system(const std::string& path, std::string_view bytes) {
    constexpr std::string_view elf64_little_endian = "\177ELF\2\1";
    return path.ends_with(".dylib") || bytes.starts_with("\xcf\xfa\xed\xfe") ||
           bytes.starts_with("\xca\xfe\xba\xbe") ||
           (ElfFile::is_elf(bytes) && bytes.size() > elf64_little_endian.size() &&
            !bytes.starts_with(elf64_little_endian) && bytes[4] <= 2 && bytes[4] >= 1);
}

/// Reports source files whose device code needs a newer driver. A file with no code for this GPU is
/// normal, because it is not called on that GPU, but a file that has such code is meant to run.
Judgement judge_source_files(const Backend& backend, const Value& inspection,
                             const Target& device) {
    Judgement judgement;
    for (const Value& part : inspection.items_or_empty("parts")) {
        for (const Reason& reason : backend.judge_library(part, device).reasons) {
            if (reason.verdict == Verdict::no && reason.topic == "driver") {
                judgement.add(Verdict::unproven, "part",
                              "some of its kernels will not launch: " + reason.text);
            }
        }
    }
    return judgement;
}

}  // namespace

bool LibraryFinding::links_torch() const {
    return std::ranges::any_of(needed, [](const std::string& name) {
        return name == "libtorch.so" || name.starts_with("libtorch_") || name.starts_with("libc10");
    });
}

bool loads_after_frameworks(const NativePackage& package,
                            const std::vector<LibraryFinding>& libraries) {
    return package.name == "torch" || package.is_lone_library ||
           contains(package.requirements, "torch") ||
           contains(package.requirements, "apache-tvm-ffi") ||
           std::ranges::any_of(libraries, [](const LibraryFinding& library) {
               return library.links_torch() || contains(library.needed, "libtvm_ffi.so");
           });
}

LibraryExaminer::LibraryExaminer(const Backends& backends, const ScanTarget& target,
                                 const std::string& cpu, const PythonEnvironment* python,
                                 std::string why_no_python)
    : backends_(backends),
      python_(python),
      root_(python != nullptr ? python->root() : Root()),
      why_no_python_(std::move(why_no_python)),
      cpu_(target.stated_cpu().value_or(cpu)),
      is_described_(target.is_described),
      machine_(target.machine_for(backends, python, cpu)),
      backend_(&backends.require(machine_.kind.name)),
      image_driver_(root_, *backend_) {
    for (const Backend* backend : backends.all()) {
        if (backend->kind().is_host) {
            continue;
        }
        accelerators_.insert(backend == backend_ ? accelerators_.begin() : accelerators_.end(),
                             backend);
        if (backend == backend_ || machine_.kind.is_host) {
            for (std::string& name : backend->description().strings_or_empty("driver_libraries")) {
                driver_libraries_.push_back(std::move(name));
            }
        }
    }
    if (python == nullptr) {
        return;
    }
    has_driver_ = !machine_.kind.is_host &&
                  (is_described_ || (python->root().is_foreign() &&
                                     machine_.devices.front().find("arch") != nullptr));
    framed_ = bare_ = PythonProcess::start(*python, cpu);
    load_torch();
    // A failed Torch import leaves nothing loaded, so each library then reports the faults of its
    // own dependencies.
    if (torch_links_.verdict() != Verdict::no) {
        framed_->import_frameworks(*python, true);
    }
}

const InstalledTorch* LibraryExaminer::torch() const {
    return python_ != nullptr && python_->torch() ? &*python_->torch() : nullptr;
}

std::string LibraryExaminer::toolkit_title(const std::string& backend) const {
    const Backend* plugin = backends_.find(backend);
    const Value* toolkit = plugin != nullptr ? plugin->description().find("toolkit") : nullptr;
    return toolkit != nullptr ? toolkit->optional_string("title").value_or(backend) : backend;
}

void LibraryExaminer::load_torch() {
    if (torch() == nullptr) {
        return;
    }
    const NativePackage package{.folder = torch()->folder.parent_path()};
    const fs::path name = torch()->folder.filename();
    PythonProcess process = *bare_;
    if (const fs::path first = name / "lib/libtorch_global_deps.so";
        root_.has_file(package.folder / first)) {
        torch_links_ = run_check(package, first, process, {});
        if (torch_links_.verdict() != Verdict::no) {
            process.loader.open(package.folder / first, LoaderModel::Visibility::global);
        }
    }
    for (const std::string& file : root_.list(torch()->folder)) {
        if (file.starts_with("_C.") && has_library_name(file) &&
            torch_links_.verdict() != Verdict::no) {
            torch_links_.merge(run_check(package, name / file, process, {}));
        }
    }
    // Torch itself opens the vendors' libraries that its search paths miss.
    std::erase_if(torch_links_.reasons, [](const Reason& reason) {
        return reason.verdict == Verdict::unproven && reason.topic == "library";
    });
}

LibraryFinding LibraryExaminer::read(const NativePackage& package, const std::string& path) const {
    const fs::path file = root_.follow(package.folder / path);
    LibraryFinding library{.path = path};
    const auto refuse = [&](const char* topic, std::string_view text) {
        library.links.add(Verdict::no, topic, fmt::format("`{}` {}", path, text));
    };
    library.is_extension = !fs::path(path).filename().native().starts_with("lib");
    library.is_for_another_python = python_ != nullptr && has_other_pythons_tag(path, *python_);
    if (!is_file(file)) {
        library.is_absent = true;
        refuse("binary", "is missing");
        return library;
    }
    try {
        const MappedFile mapped(file);
        if (!ElfFile::is_elf(mapped.bytes()) && is_linker_script(mapped.bytes())) {
            library.is_no_library = true;
            refuse("binary", "is a linker script");
            return library;
        }
        if (is_for_another_system(path, mapped.bytes())) {
            library.is_for_another_cpu = true;
            refuse("machine", fmt::format("is not for {} Linux", cpu_));
            return library;
        }
        if (is_lfs_pointer(mapped.bytes())) {
            throw Error(Errc::invalid_input, fmt::format("`{}` {}", path, lfs_pointer_fault));
        }
        const ElfFile elf(mapped.bytes(), path);
        library.needed = elf.needed();
        library.is_extension = elf.defines("PyInit_" + library_stem(path)) ||
                               elf.defines("PyModExport_" + library_stem(path));
        if (!elf.is_shared_library()) {
            library.is_no_library = true;
            refuse("binary", "is not a shared library");
            return library;
        }
        if (elf.machine() != cpu_) {
            library.is_for_another_cpu = true;
            refuse("machine", fmt::format("is built for {}, not {}", elf.machine(), cpu_));
            return library;
        }
        read_device_code(file, library);
        const Target& host = machine_.devices.front().host();
        if (python_ == nullptr) {
            for (const Reason& reason : judge_for_host(elf, host, nullptr).reasons) {
                library.code.add(reason.verdict, reason.topic,
                                 fmt::format("`{}` {}", path, reason.text));
            }
        }
        // The import check sees this machine's glibc, which may differ from a described target's.
        if (const auto glibc = elf.floors()["glibc"];
            is_described_ && host.version("glibc") && glibc > *host.version("glibc")) {
            refuse("glibc", fmt::format("needs glibc {}, and the target has {}", glibc.to_string(),
                                        *host.string("glibc")));
        }
    } catch (const Error& error) {
        if (error.is_system_fault()) {
            throw;
        }
        library.is_damaged = true;
        // A library that this user has no permission to read may still be intact.
        library.links.add(error.os_code() == 0 ? Verdict::no : Verdict::unproven, "binary",
                          replace_all(error.message(), file.native(), path));
    }
    return library;
}

void LibraryExaminer::read_device_code(const fs::path& file, LibraryFinding& library) const {
    for (const Backend* backend : accelerators_) {
        Value inspection;
        try {
            inspection = backend->inspect(Value::object({{"file", file.native()}}))
                             .value_or(Value::object());
        } catch (const Error& error) {
            error.rethrow_unless(Errc::invalid_input);
            // Vendors do not document these formats, so the fault may be khub's.
            inspection = Value::object(
                {{"unreadable", replace_all(error.message(), file.native(), library.path)}});
        }
        const Strings drivers = backend->description().strings_or_empty("driver_libraries");
        library.has_device_code =
            inspection.find("archs") != nullptr || inspection.find("unreadable") != nullptr;
        library.toolkit = Version::try_parse(inspection.optional_string("toolkit").value_or(""));
        if (!library.has_device_code && !library.toolkit &&
            std::ranges::find_first_of(library.needed, drivers) == library.needed.end()) {
            continue;
        }
        library.backend = backend->name();
        const bool is_own_code = library.is_extension || library.links_torch();
        for (const Reason& reason : judge_code(*backend, inspection, is_own_code).reasons) {
            if (library.has_device_code || reason.topic == "driver") {
                library.code.add(reason.verdict, reason.topic,
                                 fmt::format("`{}`: {}", library.path, reason.text));
            }
        }
        image_driver_.adjust(library.code);
        return;
    }
}

Judgement LibraryExaminer::judge_code(const Backend& backend, const Value& inspection,
                                      bool is_own_code) const {
    Judgement judgement;
    if (machine_.kind.is_host && is_described_) {
        return judgement;
    }
    if (&backend != backend_ && !machine_.kind.is_host) {
        judgement.add(
            Verdict::no, "backend",
            fmt::format("its device code is for {}, not {}", backend.name(), backend_->name()));
    } else if (const auto problem = inspection.optional_string("unreadable")) {
        judgement.add(Verdict::unproven, "arch", "its device code cannot be read: " + *problem);
    } else {
        for (const Target& device :
             &backend == backend_ ? machine_.devices : std::vector{Target(backend.kind())}) {
            judgement.merge(backend.judge_library(inspection, device));
            // Skip vendors' libraries: they have source files for specific GPUs and choose among
            // them.
            if (is_own_code && judgement.verdict() == Verdict::yes) {
                judgement.merge(judge_source_files(backend, inspection, device));
            }
        }
    }
    return judgement;
}

Judgement LibraryExaminer::run_check(const NativePackage& package, const std::string& path,
                                     PythonProcess& process, const ImportTrace& trace) const {
    const ImportCheck::Context context{
        .folder = package.folder,
        .python = *python_,
        .host = machine_.devices.front().host(),
        .driver_libraries = driver_libraries_,
        .libraries = package.libraries,
        .trace = trace,
        .driver_symbols = backend_->description().strings_or_empty("driver_symbols")};
    Judgement judgement;
    for (const Reason& reason : ImportCheck::run(context, process, path).reasons) {
        if (!has_driver_ || reason.topic != "driver") {
            judgement.add(reason.verdict, reason.topic, root_.spell(reason.text));
        }
    }
    return judgement;
}

void LibraryExaminer::link(const NativePackage& package, LibraryFinding& library,
                           bool is_after_torch) const {
    if (!library.links.reasons.empty()) {
        return;
    }
    if (python_ == nullptr) {
        library.links.add(Verdict::unproven, "link-check",
                          "its links were not checked, since " + why_no_python_);
        return;
    }
    PythonProcess process = is_after_torch ? *framed_ : *bare_;
    library.links = run_check(package, library.path, process, {});
    if (!is_after_torch && library.links.verdict() != Verdict::yes && torch() != nullptr) {
        process = *framed_;
        if (Judgement after = run_check(package, library.path, process, {});
            after.verdict() == Verdict::yes) {
            library.links = std::move(after);
            library.needs_torch_first = true;
        }
    }
}

void LibraryExaminer::link_again(const NativePackage& package, LibraryFinding& library,
                                 const ImportTrace& trace, const OpenedBefore& before) const {
    const auto torch = trace.packages.find("torch");
    const bool is_after_torch = library.links_torch() ||
                                contains(library.needed, "libtvm_ffi.so") ||
                                contains(package.requirements, "torch") ||
                                (torch != trace.packages.end() && torch->second >= Reach::caught);
    PythonProcess process = is_after_torch ? *framed_ : *bare_;
    for (const std::string& path : before.loaded) {
        if (run_check(package, path, process, trace).verdict() != Verdict::no &&
            before.are_global) {
            process.loader.open(package.folder / path, LoaderModel::Visibility::global);
        }
    }
    Judgement again;
    for (const std::string& path : before.siblings) {
        again.merge(run_check(package, path, process, trace));
    }
    again.merge(run_check(package, library.path, process, trace));
    if (again.verdict() <= library.links.verdict()) {
        library.links = std::move(again);
    }
}

}  // namespace khub
