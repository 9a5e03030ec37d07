#include "check/examination.hpp"

#include <algorithm>

#include "backend/backends.hpp"
#include "base/encoding.hpp"
#include "base/json.hpp"
#include "base/process.hpp"
#include "check/declared_packages.hpp"
#include "check/head_start.hpp"
#include "check/import_check.hpp"
#include "check/link_check.hpp"
#include "check/loader_limits.hpp"
#include "check/memo.hpp"
#include "check/stack_check.hpp"
#include "environment/startup_file.hpp"
#include "store/layout.hpp"

namespace khub {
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

class Examiner {
public:
    Examiner(const Build& build, const std::string& name, const fs::path& folder,
             const Surroundings& where)
        : build_(build),
          variant_(VariantName::parse(build.variant).value()),
          where_(where),
          python_(where.checks_import ? where.python : nullptr),
          code_(folder, name) {}

    Examination run() {
        result_.devices = devices_key(where_.devices);
        if (where_.checks_import) {
            check_python();
        }
        const LoadOrder order = LoadOrder::of(code_, variant_, python_);
        const InstallPlan plan = ask_plugin(order);
        result_.device_code = plan.judgement;
        result_.archs = plan.archs;
        result_.without_machine_code = plan.without_machine_code;
        result_.preload = plan.needs_first;
        if (where_.checks_import && !fitting_.empty()) {
            check_libraries({code_, order, variant_, fitting_.front()->host(),
                             plan.driver_libraries, where_.final_place});
            for (const Target* device : fitting_) {
                check_stack(*device);
            }
        }
        return std::move(result_);
    }

private:
    void rest_on(const std::vector<fs::path>& paths) {
        const std::string own = (code_.folder() / "").native();
        for (const fs::path& path : paths) {
            if (!(path / "").native().starts_with(own)) {
                result_.stamps.add(path);
            }
        }
    }

    void check_python() {
        // libkhub calls a tvm-ffi library without any Python.
        if (!code_.is_package() && variant_.framework == Framework::tvm_ffi) {
            if (python_ != nullptr) {
                result_.links.add(Verdict::unproven, "import",
                                  "it has no `__init__.py`, so only libkhub can load it");
            }
            return;
        }
        if (python_ != nullptr) {
            Strings provided = check_declared_packages();
            // If `kernels` is not installed, khub's loader provides `kernels.get_kernel_dep`
            // itself.
            if (!build_.needs.kernel_depends.empty()) {
                provided.emplace_back("kernels");
            }
            const auto tracer =
                where_.head_start != nullptr ? where_.head_start->take_tracer() : nullptr;
            code_.trace_in(*python_, std::move(provided), tracer.get());
            rest_on(code_.trace().consulted);
            result_.is_lasting &= code_.trace().failure.empty();
        }
        result_.links.merge(code_.judge_import(
            python_ != nullptr ? "Python " + python_->version().to_string() : ""));
        result_.namespaces = Namespaces::of(code_);
        result_.links.merge(result_.namespaces.judge_beside_torch());
    }

    /// Reports the declared packages that are missing, and returns their modules so that the import
    /// trace does not report them again.
    Strings check_declared_packages() {
        Strings modules;
        for (const std::string& name : build_.needs.python_depends) {
            const DeclaredPackage package = find_declared_package(name, where_.catalog(), *python_);
            if (package.place) {
                rest_on({*package.place});
                continue;
            }
            result_.links.add(Verdict::unproven, std::string(declared_package_topic),
                              package.describe_absence(*python_));
            const std::string module = package.module.value_or(python_name(name));
            modules.push_back(module);
            for (const fs::path& site : python_->site_folders()) {
                rest_on({site / module, site / (module + ".py")});
            }
            // Without a known module, no path can be stamped to notice that the package was
            // installed.
            result_.is_lasting &= package.module.has_value();
        }
        return modules;
    }

    /// Fills `fitting_` with the devices that the build runs on. Returns the plan for the first of
    /// them, with the doubts about all devices, or the last refusal if the build runs on none.
    InstallPlan ask_plugin(const LoadOrder& order) {
        InstallPlan chosen;
        Judgement doubts;
        for (const Target& device : where_.devices) {
            InstallPlan plan;
            if (!variant_.backend.empty()) {
                plan = where_.backend.install(build_.variant, build_.needs, code_.folder(), device,
                                              order.at_import);
            }
            const bool runs = plan.judgement.verdict() != Verdict::no;
            doubts.merge(runs ? plan.judgement : doubts_of_refusal(plan, device));
            if (fitting_.empty()) {
                chosen = std::move(plan);
            }
            if (runs) {
                fitting_.push_back(&device);
            }
        }
        if (!fitting_.empty()) {
            chosen.judgement = std::move(doubts);
        }
        return chosen;
    }

    /// Turns the plugin's refusal of one device into a doubt. If the build's archs already rule the
    /// device out, `select` reports that, so nothing is added.
    [[nodiscard]] Judgement doubts_of_refusal(const InstallPlan& plan, const Target& device) const {
        BuildNeeds needs = build_.needs;
        if (!needs.archs) {
            needs.archs = plan.archs;
        }
        Judgement doubts;
        if (where_.backend.judge(build_.variant, needs, device).judgement.verdict() !=
            Verdict::no) {
            for (const std::string& text : plan.judgement.texts(Verdict::no)) {
                doubts.add(Verdict::unproven, "part",
                           fmt::format("it will not launch on {}: {}", device.to_string(), text));
            }
        }
        return doubts;
    }

    void check_libraries(const LinkCheckRequest& request) {
        const LinkCheck check = python_ != nullptr
                                    ? check_links(request, *python_)
                                    : LinkCheck{.judgement = check_libraries_alone(request)};
        for (const Reason& reason : check.judgement.reasons) {
            const bool is_machines = reason.topic == cpu_level_topic ||
                                     reason.topic == stack_topic || reason.topic == page_size_topic;
            (is_machines ? result_.device_code : result_.links).merge({{reason}});
        }
        result_.symbols_checked = check.symbols_checked;
        result_.is_lasting &= check.is_lasting;
        rest_on(check.consulted);
    }

    /// Checks that Torch and Triton can run on the device. Their faults are only `unproven`,
    /// because no other build would do better and installing a package fixes them.
    void check_stack(const Target& device) {
        if (python_ == nullptr || !device.has_host()) {
            return;
        }
        const ImportTrace& trace = code_.trace();
        const auto jit = trace.uses.find("triton.jit");
        std::vector<StackCheck> checks;
        if (variant_.framework == Framework::torch ||
            variant_.framework == Framework::torch_stable_abi) {
            checks.push_back(
                where_.head_start != nullptr
                    ? where_.head_start->torch_code().get().at(&device - where_.devices.data())
                    : check_torch_code(*python_, where_.backend, device));
        }
        // In a compiled build, Triton kernels that are imported only inside functions count as
        // optional.
        if (jit != trace.uses.end() && (jit->second != Reach::later || !variant_.is_compiled())) {
            checks.push_back(check_triton(*python_, device));
        }
        for (const StackCheck& check : checks) {
            for (const Reason& reason : check.judgement.reasons) {
                result_.device_code.add(Verdict::unproven, reason.topic, reason.text);
            }
            rest_on(check.consulted);
        }
    }

    const Build& build_;
    VariantName variant_;
    const Surroundings& where_;
    const PythonEnvironment* python_;
    BuildCode code_;
    std::vector<const Target*> fitting_;
    Examination result_;
};

constexpr std::string_view examination_memo_kind = "examined-v4";

}  // namespace

Examination Examination::from_value(const Value& value) {
    const Value* archs = value.find("archs");
    return {.device_code = read_triples(value.at("device_code")),
            .links = read_triples(value.at("links")),
            .symbols_checked = value.at("symbols_checked").as_bool(),
            .archs = archs != nullptr ? std::optional(archs->as_strings()) : std::nullopt,
            .without_machine_code = value.strings_or_empty("without_machine_code"),
            .preload = value.strings_or_empty("preload"),
            .namespaces = Namespaces::from_value(value),
            .devices = value.optional_string("devices").value_or("")};
}

Value Examination::to_value() const {
    return Value::object({{"device_code", write_triples(device_code)},
                          {"links", write_triples(links)},
                          {"symbols_checked", symbols_checked},
                          {"archs", archs},
                          {"without_machine_code", without_machine_code},
                          {"preload", preload},
                          {"namespaces", namespaces.names},
                          {"identity", namespaces.identity},
                          {"devices", devices}});
}

Examination examine(const Build& build, const std::string& name, const fs::path& folder,
                    const Surroundings& surroundings) {
    return Examiner(build, name, folder, surroundings).run();
}

std::string examination_settings(const PythonEnvironment* python, const fs::path& final_place) {
    // Increase this when adding a check, so that verdicts cached without the check are not reused.
    constexpr int checks_edition = 4;
    Strings lines{
        fmt::format("{} {} {}", khub_version(), checks_edition, is_on_noexec_mount(final_place))};
    for (const char* name :
         {"LD_LIBRARY_PATH", "LD_PRELOAD", tunables_variable, torch_global_variable}) {
        lines.push_back(get_variable(name).value_or(""));
    }
    if (python == nullptr) {
        return join(lines, "\n");
    }
    lines.insert(lines.end(), python->site_folders().begin(), python->site_folders().end());
    // The code in a new `.pth` file may provide any module.
    std::ranges::copy_if(list_folder(python->install_folder()), std::back_inserter(lines),
                         [](const std::string& name) { return name.ends_with(".pth"); });
    // The first link adds these two after its build was examined. They must not invalidate that
    // examination.
    std::erase(lines, python->link_folder().native());
    std::erase(lines, startup_file_name);
    if (python->find_module("triton")) {
        lines.push_back(triton_settings());
    }
    return join(lines, "\n");
}

std::string devices_key(std::span<const Target> devices) {
    std::string text;
    for (const Target& device : devices) {
        text += to_json(device.to_json());
    }
    return quick_hash_hex(text);
}

std::optional<Examination> recall_examination(const std::string& key, const std::string& files_hash,
                                              StampChecker& checker) {
    auto memo = recall_memo(examination_memo_kind, key, checker);
    try {
        if (!memo || (!files_hash.empty() && memo->content.at("files").as_string() != files_hash)) {
            return std::nullopt;
        }
        Examination examination = Examination::from_value(memo->content);
        examination.stamps = std::move(memo->stamps);
        return examination;
    } catch (const Error&) {
        return std::nullopt;
    }
}

void remember_examination(const std::string& key, const std::string& files_hash,
                          const Examination& examination) {
    if (examination.is_lasting) {
        remember_memo(examination_memo_kind, key,
                      {examination.to_value().set("files", files_hash), examination.stamps});
    }
}

std::optional<Error> recall_refusal(const std::string& key) {
    const Strings parts =
        split(read_file_if_exists(memo_file(examination_memo_kind, key)).value_or(""), '\0');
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
    parts.push_back(key);  // Last, so that a partly written file is not recalled.
    write_if_allowed([&] {
        write_file(memo_file(examination_memo_kind, key), join(parts, std::string(1, '\0')));
    });
}

}  // namespace khub
