#include "sdk/description.hpp"
#include "sdk/plugin.hpp"

namespace khub::plugin {

Value describe(const Value& /*request*/) {
    const Value options = Value::array({
        option("arch", "string", "the GPU family: apple7 for an M1"),
        option("metal", "version", "the highest Metal version that the GPU supports"),
        memory_option(),
        option("thread_warp_size", "integer", "threads in a SIMD group", 16),
        option("max_shared_memory_per_block", "integer", "in bytes", 32768),
        option("max_threads_per_block", "integer", "TVM's; carried along", 256),
        option("max_num_threads", "integer", "TVM's; carried along", 256),
        option("max_function_args", "integer", "TVM's; carried along", 31),
    });
    return Value::object({{"kind", "metal"},
                          {"summary", "the GPUs of Apple silicon"},
                          {"device_type", 8},
                          {"keys", Strings{"metal", "gpu"}},
                          {"built_into_torch", true},
                          {"options", options}});
}

}  // namespace khub::plugin
