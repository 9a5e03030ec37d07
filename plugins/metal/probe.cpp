#include <dlfcn.h>
#include <fmt/format.h>

#include "sdk/plugin.hpp"
#include "sdk/probing.hpp"

// Metal is reached through the Objective-C runtime's C functions, so this needs no Apple SDK.

namespace khub::plugin {
namespace {

constexpr std::string_view metal_library = "/System/Library/Frameworks/Metal.framework/Metal";
constexpr std::string_view runtime_library = "/usr/lib/libobjc.A.dylib";

// MTLGPUFamily.
constexpr long apple_families = 1000;
constexpr long first_mac_family = 7;
constexpr long last_family_asked = 32;
constexpr long metal_3_family = 5001;
constexpr long metal_4_family = 5002;

class Runtime {
public:
    explicit Runtime(const fs::path& path) : library_(path.string()) {}

    template <typename Result, typename... Arguments>
    Result send(void* object, const char* selector, Arguments... arguments) const {
        return library_.require<Result(void*, void*, Arguments...)>("objc_msgSend")(
            object, library_.require<void*(const char*)>("sel_registerName")(selector),
            arguments...);
    }

private:
    SharedLibrary library_;
};

/// Nothing for the GPU of an Intel Mac.
std::optional<Value> read_device(const Runtime& runtime, void* device) {
    const auto supports = [&](long family) {
        return runtime.send<signed char>(device, "supportsFamily:", family) != 0;
    };
    long family = last_family_asked;
    while (family >= first_mac_family && !supports(apple_families + family)) {
        --family;
    }
    if (family < first_mac_family) {
        return std::nullopt;
    }
    constexpr int simd_width = 32;
    Value gpu = Value::object(
        {{"arch", fmt::format("apple{}", family)},
         {"metal", supports(metal_4_family)   ? "4"
                   : supports(metal_3_family) ? "3"
                                              : "2"},
         {"memory", runtime.send<std::uint64_t>(device, "recommendedMaxWorkingSetSize")},
         {"thread_warp_size", simd_width}});
    if (const auto* name =
            runtime.send<const char*>(runtime.send<void*>(device, "name"), "UTF8String")) {
        gpu.set("model", name);
    }
    return gpu;
}

}  // namespace

Value probe(const Value& request) {
    Survey survey(request);
    survey.watch(metal_library);
    // macOS keeps its libraries in a cache, so only the loader can tell whether one exists.
    const fs::path framework = survey.locate(metal_library);
    if (dlopen(framework.c_str(), RTLD_LAZY | RTLD_LOCAL) == nullptr) {
        return survey.absent("there is no Metal framework, which only macOS has").to_answer();
    }
    const Runtime runtime(survey.locate(runtime_library));
    void* devices = SharedLibrary(framework.string()).require<void*()>("MTLCopyAllDevices")();
    const auto count = runtime.send<unsigned long>(devices, "count");
    for (unsigned long index = 0; index < count; ++index) {
        if (auto gpu =
                read_device(runtime, runtime.send<void*>(devices, "objectAtIndex:", index))) {
            survey.add_device(*gpu);
        }
    }
    if (count == 0) {
        survey.unusable("Metal shows this process no GPU",
                        "run outside the sandbox or the virtual machine");
    } else if (!survey.has_devices()) {
        survey.absent("no GPU is Apple silicon's, which Metal kernels are built for");
    }
    return survey.to_answer();
}

}  // namespace khub::plugin
