#include <fmt/format.h>

#include "cuda/capability.hpp"
#include "sdk/description.hpp"
#include "sdk/judging.hpp"
#include "sdk/plugin.hpp"

namespace khub::plugin {

Value describe(const Value& /*request*/) {
    const Value options = Value::array({
        option("arch", "string", "the compute capability: sm_90"),
        option("driver", "version", "the highest CUDA version that the driver supports"),
        option("driver_release", "string", "the driver's own number, for messages"),
        option("cuda", "version", "the toolkit that the framework was built with"),
        option("ptx_jit", "boolean", "false when the driver may not compile PTX"),
        option("sm_count", "integer", "multiprocessors"),
        memory_option(),
        option("max_shared_memory_per_block", "integer", "in bytes, without opting in"),
        option("max_shared_memory_per_block_optin", "integer", "in bytes"),
        option("max_threads_per_block", "integer", "threads"),
        option("registers_per_block", "integer", "32-bit registers"),
        option("l2_cache_size_bytes", "integer", "in bytes"),
        option("thread_warp_size", "integer", "threads", 32),
        option("max_num_threads", "integer", "TVM's; carried along", 1024),
        option("mcpu", "string", "TVM's; carried along"),
    });
    return Value::object(
        {{"kind", "cuda"},
         {"summary", "NVIDIA GPUs"},
         {"device_type", 2},
         {"keys", Strings{"cuda", "gpu"}},
         {"variant_token", "cu"},
         {"toolkit",
          Value::object({{"attribute", "cuda"}, {"rule", "same-major-minor-not-above"}})},
         {"probe_variables", Strings{"CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER",
                                     "CUDA_DISABLE_PTX_JIT", "NVIDIA_VISIBLE_DEVICES"}},
         {"built_into_torch", true},
         {"options", options}});
}

Value normalize(const Value& request) {
    Value target = request.at("target");
    if (const auto arch = target.optional_string("arch")) {
        const auto capability = Capability::of_device(to_lower(*arch));
        if (!capability) {
            auto meant = DeclaredArch::parse(*arch);
            meant = meant ? meant : DeclaredArch::parse("sm_" + replace_all(*arch, "sm", ""));
            throw Error(Errc::invalid_input,
                        fmt::format("the `arch` of a cuda target is like `sm_90`, not `{}`", *arch))
                .with_hint(meant ? fmt::format("write `arch={}`", meant->capability.arch()) : "");
        }
        target.set("arch", capability->arch());
    }
    // A release such as 550.54, or a `cu128` without its dot, would pass for a very new version.
    constexpr int first_implausible_major = 100;
    for (const char* attribute : {"driver", "cuda"}) {
        const auto version = version_in(target, attribute);
        if (version && version->major() >= first_implausible_major) {
            throw Error(Errc::invalid_input,
                        fmt::format("`{}` is a CUDA version such as `12.8`, not `{}`", attribute,
                                    version->to_string()))
                .with_hint("the driver's is the `CUDA Version` that `nvidia-smi` shows");
        }
    }
    return Value::object({{"target", target}});
}

}  // namespace khub::plugin
