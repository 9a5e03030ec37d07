#include "check/link_check.hpp"

#include <algorithm>
#include <set>

#include "check/hidden_libraries.hpp"
#include "check/import_check.hpp"
#include "check/loader_limits.hpp"

namespace khub {
namespace {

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

/// The `libraries` that no other library in the list needs.
Strings roots_of(const fs::path& folder, Strings libraries) {
    std::set<std::string> needed;
    for (const std::string& library : libraries) {
        try {
            const ElfFile file = ElfFile::open(folder / library);
            needed.insert(file.needed().begin(), file.needed().end());
        } catch (const Error& error) {
            // A malformed or unreadable library is reported later, when it is checked.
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

void check_mount(Judgement& judgement, const LinkCheckRequest& request) {
    if (is_on_noexec_mount(request.final_place)) {
        judgement.add(
            request.order.at_import.empty() ? Verdict::unproven : Verdict::no, "noexec",
            fmt::format("its libraries would lie in `{}`, on a noexec mount, from which "
                        "none loads; choose another place with `--cache` or `--link-mode`",
                        request.final_place.native()));
    }
}

void check_own_libraries(Judgement& judgement, const LinkCheckRequest& request,
                         const PythonEnvironment& python, PythonProcess& process) {
    const ImportCheck::Context context{
        .folder = request.code.folder(),
        .python = python,
        .host = request.host,
        .driver_libraries = request.driver_libraries,
        .libraries = request.code.libraries(),
        .trace = request.code.trace(),
        .is_named_cxx98 = request.variant.cxx11_abi == false,
        .is_for_tvm_ffi = request.variant.framework == Framework::tvm_ffi};
    for (const std::string& library : request.order.at_import) {
        judgement.merge(ImportCheck::run(context, process, library));
    }
    for (const std::string& library : request.order.perhaps) {
        PythonProcess fork = process;
        for (const Reason& reason : ImportCheck::run(context, fork, library).reasons) {
            judgement.add(
                Verdict::unproven, reason.topic,
                reason.text +
                    (reason.verdict == Verdict::no ? "; the import may not load it" : ""));
        }
    }
    // Remove the folder from the messages: it may be temporary, and gone when the user reads them.
    for (Reason& reason : judgement.reasons) {
        reason.text = replace_all(reason.text, (context.folder / "").native(), "");
    }
    check_mount(judgement, request);
}

}  // namespace

LoadOrder LoadOrder::of(const BuildCode& code, const VariantName& variant,
                        const PythonEnvironment* python) {
    LoadOrder order;
    Strings others;
    for (const std::string& library : code.libraries()) {
        const std::optional<Reach> reach = code.reach_of(library);
        // A build whose variant name says pure Python may hold libraries for many machines, so
        // check only those that it always loads.
        if (!variant.is_compiled() && reach != Reach::always) {
            continue;
        }
        const MappedFile file(code.folder() / library);
        const bool is_library = ElfFile::is_elf(file.bytes()) || is_lfs_pointer(file.bytes());
        // Only `import` requires a matching `.cpython-XY-` tag. A library that the code loads by
        // path may have any name.
        const bool is_foreign =
            !reach && python != nullptr && is_for_another_python(library, *python);
        if ((is_library || reach == Reach::always) && !is_foreign) {
            (code.is_imported(library) ? order.at_import : others).push_back(library);
        }
    }
    order.perhaps = roots_of(code.folder(), others);
    // If a build has only one library, assume that the import loads it, unless the trace shows that
    // it is loaded conditionally.
    if (order.at_import.empty() && order.perhaps.size() == 1 &&
        !code.reach_of(order.perhaps.front())) {
        std::swap(order.at_import, order.perhaps);
    }
    return order;
}

LinkCheck check_links(const LinkCheckRequest& request, const PythonEnvironment& python) {
    const auto& [code, order, variant, host, driver_libraries, final_place] = request;
    LinkCheck result;
    if (variant.is_compiled() && !is_this_machine(variant)) {
        result.judgement.add(Verdict::unproven, "link-check",
                             fmt::format("libraries for {} {} cannot be checked on this machine",
                                         variant.machine, variant.os));
        return result;
    }
    const bool has_libraries =
        this_platform().os == "linux" && !(order.at_import.empty() && order.perhaps.empty());
    const bool may_hide_torchs = python.root().variable("LD_LIBRARY_PATH") && python.torch() &&
                                 code.trace().packages.contains("torch");
    if (!has_libraries && !may_hide_torchs) {
        return result;
    }
    PythonProcess process = PythonProcess::model(
        python, this_platform().machine,
        variant.framework == Framework::tvm_ffi || code.trace().packages.contains("tvm_ffi"));
    if (may_hide_torchs) {
        result.judgement = judge_hidden_framework_libraries(process);
    }
    if (has_libraries) {
        check_own_libraries(result.judgement, request, python, process);
    }
    result.symbols_checked = has_libraries;
    result.is_lasting = !process.loader.was_denied_access();
    result.consulted.assign(process.loader.consulted().begin(), process.loader.consulted().end());
    return result;
}

Judgement check_libraries_alone(const LinkCheckRequest& request) {
    Judgement judgement;
    for (const std::string& library :
         request.variant.os == "linux" ? request.order.at_import : Strings()) {
        try {
            const MappedFile file(request.code.folder() / library);
            for (const Reason& reason :
                 judge_for_host(ElfFile(file.bytes(), library), request.host, nullptr).reasons) {
                judgement.add(reason.verdict, reason.topic,
                              fmt::format("`{}` {}", library, reason.text));
            }
        } catch (const Error& error) {
            error.rethrow_unless(Errc::invalid_input);
            judgement.add(Verdict::no, "binary", error.message());
        }
    }
    return judgement;
}

}  // namespace khub
