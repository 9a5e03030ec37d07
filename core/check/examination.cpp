#include "check/examination.hpp"

#include <algorithm>
#include <set>

#include "backend/backends.hpp"
#include "base/encoding.hpp"
#include "base/json.hpp"
#include "base/process.hpp"
#include "binary/native_library.hpp"
#include "check/import_check.hpp"
#include "settings/settings.hpp"
#include "store/layout.hpp"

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

namespace {

/// A reason is stored as `[verdict, topic, text]`.
Value write_triples(const Judgement& judgement) {
    Value reasons = Value::array();
    for (const Reason& reason : judgement.reasons) {
        reasons.push_back(
            Strings{std::string(to_string(reason.verdict)), reason.topic, reason.text});
    }
    return reasons;
}

Judgement read_triples(const Value& reasons) {
    Judgement judgement;
    for (const Value& reason : reasons.items()) {
        const Strings parts = reason.as_strings();
        if (parts.size() != 3) {
            throw reason.error("a reason has a verdict, a topic and a text");
        }
        judgement.add(parse_verdict(parts[0]), parts[1], parts[2]);
    }
    return judgement;
}

/// The plan for the first device that the build runs on, else for the last one tried.
InstallPlan plan_for(const Build& build, const fs::path& folder, const Backend& backend,
                     std::span<const Target> devices) {
    InstallPlan plan;
    for (const Target& device : devices) {
        plan = backend.install(build.variant, build.needs, folder, device);
        if (plan.judgement.verdict() != Verdict::no) {
            break;
        }
    }
    return plan;
}

/// A line of JSON, then the stamps.
fs::path memo_file(const std::string& key) {
    // The file holds the whole key, so this hash need not be a strong one.
    return Settings::memo_folder() / "examined-v3" / quick_hash_hex(key);
}

}  // namespace

Examination Examination::from_value(const Value& value) {
    const Value* archs = value.find("archs");
    return {.device_code = read_triples(value.at("device_code")),
            .links = read_triples(value.at("links")),
            .symbols_checked = value.at("symbols_checked").as_bool(),
            .archs = archs != nullptr ? std::optional(archs->as_strings()) : std::nullopt,
            .preload = value.strings_or_empty("preload")};
}

Value Examination::to_value() const {
    return Value::object({{"device_code", write_triples(device_code)},
                          {"links", write_triples(links)},
                          {"symbols_checked", symbols_checked},
                          {"archs", archs},
                          {"preload", preload}});
}

Examination examine(const Build& build, const fs::path& folder, const Backend& backend,
                    std::span<const Target> devices, const PythonEnvironment* python) {
    const VariantName name = VariantName::parse(build.variant).value();
    InstallPlan plan;
    if (!name.backend.empty()) {
        plan = plan_for(build, folder, backend, devices);
    }
    Examination examination{
        .device_code = plan.judgement, .archs = plan.archs, .preload = plan.needs_first};
    if (python != nullptr && plan.judgement.verdict() != Verdict::no) {
        const LinkCheck check = check_links(folder, name, *python, plan.driver_libraries);
        examination.links = check.judgement;
        examination.symbols_checked = check.symbols_checked;
        examination.is_lasting = check.is_lasting;
        for (const fs::path& path : check.consulted) {
            examination.stamps.add(path);
        }
    }
    return examination;
}

std::optional<Examination> recall_examination(const std::string& key, const std::string& files_hash,
                                              StampChecker& checker) {
    const fs::path file = memo_file(key);
    if (!is_file(file)) {
        return std::nullopt;
    }
    try {
        const std::string text = read_file(file);
        const std::string_view head = std::string_view(text).substr(0, text.find('\n'));
        const Value memo = parse_json(head, file.native());
        if (memo.at("key").as_string() != percent_encode(key) ||
            (!files_hash.empty() && memo.at("files").as_string() != files_hash)) {
            return std::nullopt;
        }
        Examination examination = Examination::from_value(memo);
        examination.stamps = {text.substr(std::min(head.size() + 1, text.size())),
                              memo.at("stamps").as_string(), file};
        return checker.are_current(examination.stamps) ? std::optional(std::move(examination))
                                                       : std::nullopt;
    } catch (const Error&) {
        return std::nullopt;
    }
}

void remember_examination(const std::string& key, const std::string& files_hash,
                          const Examination& examination) {
    if (!examination.is_lasting) {
        return;
    }
    const Stamps& stamps = examination.stamps;
    const Value head = examination.to_value()
                           .set("key", percent_encode(key))
                           .set("files", files_hash)
                           .set("stamps", stamps.checksum());
    try {
        // No sync and no rename: a torn memo is not recalled, and the build is examined again.
        write_file(memo_file(key), to_json(head) + "\n" + stamps.text());
    } catch (const Error&) {
        return;
    }
}

std::optional<Error> recall_refusal(const std::string& key) {
    const Strings parts = split(read_file_if_exists(memo_file(key)).value_or(""), '\0');
    if (parts.size() < 3 || parts.back() != key) {
        return std::nullopt;
    }
    return Error(Errc::untrusted, parts[0])
        .with_hint(parts[1])
        .with_notes({parts.begin() + 2, parts.end() - 1});
}

void remember_refusal(const std::string& key, const Error& refusal) {
    Strings parts = refusal.notes();
    parts.insert(parts.begin(), {refusal.message(), refusal.hint()});
    parts.push_back(key);  // Last, so that a torn file is not recalled.
    write_if_allowed([&] { write_file(memo_file(key), join(parts, std::string(1, '\0'))); });
}

}  // namespace khub
