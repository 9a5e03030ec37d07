#include <fmt/format.h>

#include "rocm/target_id.hpp"
#include "sdk/description.hpp"
#include "sdk/plugin.hpp"

namespace khub::plugin {
namespace {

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
                                                     {"rule", "same-major-minor-not-above"}})},
                          {"probe_variables", variables},
                          {"built_into_torch", true},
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

}  // namespace khub::plugin
