#include <fmt/format.h>

#include <algorithm>

#include "binary/elf_file.hpp"
#include "rocm/offload_bundle.hpp"
#include "rocm/target_id.hpp"
#include "sdk/judging.hpp"
#include "sdk/plugin.hpp"

namespace khub::plugin {
namespace {

/// After this major, ROCm and its HIP runtime are numbered apart.
constexpr int last_shared_major = 7;
constexpr std::string_view only_triple = "amdgcn-amd-amdhsa-hcc";

void set_or_agree(Value& target, const char* attribute, const Value& value) {
    const Value* given = target.find(attribute);
    if (given != nullptr && !value.is_null() && !(*given == value)) {
        throw Error(Errc::invalid_input,
                    fmt::format("the target gives two different values for `{}`", attribute))
            .with_note(
                "`mcpu` is another name for `arch`, and either may hold `xnack` and `sramecc`");
    }
    if (!value.is_null()) {
        target.set(attribute, value);
    }
}

constexpr std::string_view portable_code = "amdgcnspirv";

/// The states that a device may be in, where the target leaves a mode open.
std::vector<TargetId> possible_states(const TargetId& device) {
    std::vector<TargetId> states;
    for (const bool sramecc : {false, true}) {
        for (const bool xnack : {false, true}) {
            if (device.sramecc.value_or(sramecc) == sramecc &&
                device.xnack.value_or(xnack) == xnack) {
                states.push_back({device.processor, sramecc, xnack});
            }
        }
    }
    return states;
}

bool runs_in(const TargetId& code, const TargetId& state) {
    return code.covers(state.processor) == true &&
           (!code.sramecc || code.sramecc == state.sramecc) &&
           (!code.xnack || code.xnack == state.xnack);
}

void judge_archs(Assessment& assessment, const OfferedBuild& build, const TargetId& device) {
    std::vector<TargetId> exact;
    std::vector<TargetId> all;
    Strings unread;
    for (const std::string& text : build.archs) {
        const auto id = TargetId::parse(text);
        if (!id || !id->covers(device.processor)) {
            unread.push_back(text);
            continue;
        }
        all.push_back(*id);
        if (!id->is_generic()) {
            exact.push_back(*id);
        }
    }
    const std::vector<TargetId> states = possible_states(device);
    const auto states_served_by = [&states](const std::vector<TargetId>& codes) {
        return static_cast<std::size_t>(std::ranges::count_if(states, [&](const TargetId& state) {
            return std::ranges::any_of(codes,
                                       [&](const TargetId& code) { return runs_in(code, state); });
        }));
    };

    if (states_served_by(exact) == states.size()) {
        assessment.code = "native";
    } else if (states_served_by(all) == states.size()) {
        assessment.code = "generic";
    } else if (contains(build.archs, portable_code)) {
        assessment.code = "jit";
    } else if (states_served_by(all) > 0) {
        assessment.judgement.add(
            Verdict::unproven, "arch",
            fmt::format("the build has {}, and the target does not give its `xnack` or `sramecc`",
                        join(build.archs, ", ")));
    } else if (!unread.empty()) {
        assessment.doubt_archs(unread, device.processor);
    } else {
        assessment.refuse_archs(build, device.to_string());
    }
}

/// The digits of a processor's name rise with its generation: gfx908, gfx90a, gfx942, gfx1100.
bool is_newer_processor(const std::string& code, const std::string& device) {
    const std::string processor = code.substr(0, code.find(':'));
    return !contains(code, "-generic") &&
           std::pair(processor.size(), processor) > std::pair(device.size(), device);
}

std::string_view kind_of(std::string_view target) {
    if (contains(target, "spirv")) {
        return "spirv";
    }
    return contains(target, "-generic") ? "generic" : "native";
}

}  // namespace

Value describe(const Value& /*request*/) {
    const Value options = Value::array({
        option("arch", "string", "the processor: gfx942, or gfx942:sramecc+:xnack-"),
        option("sramecc", "boolean", "SRAM ECC is on"),
        option("xnack", "boolean", "page faults are retried"),
        option("cu_count", "integer", "compute units as HIP counts them, in pairs on RDNA"),
        option("pci_chip_id", "integer", "the PCI device id"),
        option("rocm", "version", "the toolkit that the framework was built with"),
        memory_option(),
        option("thread_warp_size", "integer", "threads in a wave", 64),
        option("max_shared_memory_per_block", "integer", "in bytes", 65536),
        option("max_threads_per_block", "integer", "TVM's; carried along", 256),
        option("max_num_threads", "integer", "TVM's; carried along", 256),
        option("mcpu", "string", "TVM's name for arch"),
        option("mtriple", "string", "TVM's; carried along"),
        option("mattr", "strings", "TVM's; carried along"),
    });
    // A name that ends in `*` stands for all that start so.
    const Strings variables{"ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES",
                            "HSA_XNACK", "HSA_OVERRIDE_GFX_VERSION*"};
    return Value::object({{"kind", "rocm"},
                          {"summary", "AMD GPUs"},
                          {"device_type", 10},
                          {"keys", Strings{"rocm", "gpu"}},
                          {"toolkit", Value::object({{"attribute", "rocm"},
                                                     {"title", "ROCm"},
                                                     {"rule", "same-major-minor-not-above"}})},
                          {"probe_variables", variables},
                          {"built_into_torch", true},
                          {"torch_library", "libtorch_hip.so"},
                          {"options", options}});
}

Value normalize(const Value& request) {
    const Value& given = request.at("target");
    Value target = given;
    target.erase("arch");
    target.erase("mcpu");
    for (const char* attribute : {"arch", "mcpu"}) {
        const auto text = given.optional_string(attribute);
        if (!text) {
            continue;
        }
        const auto id = TargetId::parse(*text);
        if (!id || id->is_generic()) {
            throw Error(Errc::invalid_input,
                        fmt::format("the `{}` of a rocm target is one processor, like `gfx942` or "
                                    "`gfx90a:xnack-`, not `{}`",
                                    attribute, *text));
        }
        set_or_agree(target, "arch", id->processor);
        set_or_agree(target, "sramecc", id->sramecc);
        set_or_agree(target, "xnack", id->xnack);
    }
    if (const auto triple = target.optional_string("mtriple"); triple && *triple != only_triple) {
        throw Error(
            Errc::invalid_input,
            fmt::format("the `mtriple` of a rocm target is `{}`, not `{}`", only_triple, *triple));
    }
    return Value::object({{"target", target}});
}

Value judge(const Value& request) {
    const OfferedBuild build(request);
    const Value& target = request.at("target");
    const auto arch = target.optional_string("arch");
    Assessment assessment;
    if (assessment.can_compare_archs(build, arch, "AMD GPU")) {
        judge_archs(assessment, build,
                    {*arch, target.optional_bool("sramecc"), target.optional_bool("xnack")});
    }
    return assessment.to_answer();
}

Value install(const Value& request) {
    StagedFiles files(request);
    files.judge_parts(request, is_newer_processor);
    files.list_runtime(
        {"libamdhip64.", "libhip", "libhsa-runtime64.", "libMIOpen.", "librccl.", "libroc"});
    if (const auto& toolkit = files.build().toolkit;
        toolkit && toolkit->major() <= last_shared_major) {
        files.require_soname_major("libamdhip64", toolkit->major(), "ROCm " + toolkit->to_string());
    }
    return files.to_answer();
}

Value inspect(const Value& request) {
    const std::string& path = request.at("file").as_string();
    const MappedFile file(path);
    if (!ElfFile::is_elf(file.bytes())) {
        return Value::object();
    }
    const ElfFile library(file.bytes(), path);
    if (library.find_section(".rocm_kpack_ref")) {
        return Value::object({{"unreadable", "its device code lies in separate `.kpack` files"}});
    }
    const auto section = library.find_section(".hip_fatbin");
    std::map<Strings, std::size_t> counts;
    const Strings targets = section ? read_offload_targets(*section, &counts) : Strings{};

    Value code = Value::array();
    for (const std::string& target : targets) {
        code.push_back(Value::object({{"arch", target}, {"kind", kind_of(target)}}));
    }
    Value answer = Value::object({{"code", code}});
    if (!targets.empty()) {
        Value parts = Value::array();
        for (const auto& [archs, count] : counts) {
            parts.push_back(Value::object({{"archs", archs}, {"count", count}}));
        }
        answer.set("archs", targets).set("parts", parts);
    }
    if (const auto major = runtime_major(library, {"libamdhip64"});
        major && major <= last_shared_major) {
        answer.set("toolkit", std::to_string(*major));
    }
    return answer;
}

}  // namespace khub::plugin
