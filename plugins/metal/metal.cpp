#include <dlfcn.h>
#include <fmt/format.h>

#include "base/files.hpp"
#include "binary/macho_file.hpp"
#include "sdk/judging.hpp"
#include "sdk/plugin.hpp"
#include "sdk/probing.hpp"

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

/// kernel-builder compiles shaders as Metal 4, which came with this release.
constexpr int macos_of_metal_4 = 26;

void judge_macos(Assessment& assessment, const OfferedBuild& build, const Value& host) {
    const auto macos = version_in(host, "macos");
    const auto floor = build.floors.find("macos");
    // The host's plugin compares a floor that the build states.
    const bool states_floor = floor != build.floors.end();
    if (!macos) {
        if (!states_floor) {
            assessment.assumptions.push_back(
                fmt::format("the target has macOS {} or newer", macos_of_metal_4));
        }
    } else if (macos->major() < macos_of_metal_4 && !states_floor) {
        assessment.judgement.add(Verdict::no, "macos",
                                 fmt::format("needs macOS {}, and the target has macOS {}",
                                             macos_of_metal_4, macos->to_string()));
    } else if (macos->major() < macos_of_metal_4 && *macos >= floor->second) {
        assessment.judgement.add(
            Verdict::unproven, "macos",
            fmt::format("the library loads on macOS {}, but shaders in Metal 4 would need macOS {}",
                        macos->to_string(), macos_of_metal_4));
    }
}

std::optional<std::int64_t> family_of(std::string_view arch) {
    constexpr std::string_view prefix = "apple";
    return arch.starts_with(prefix) ? parse_integer(arch.substr(prefix.size())) : std::nullopt;
}

/// Each family has all that the earlier ones have.
void judge_families(Assessment& assessment, const OfferedBuild& build, const std::string& arch) {
    const auto device = family_of(arch);
    bool all_known = device.has_value();
    for (const std::string& listed : build.archs) {
        const auto family = family_of(listed);
        if (listed == arch || (family && family <= device)) {
            return;
        }
        all_known &= family.has_value();
    }
    if (all_known) {
        assessment.refuse_archs(build, arch);
    } else {
        assessment.doubt_archs(build.archs, arch);
    }
}

}  // namespace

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

Value judge(const Value& request) {
    const OfferedBuild build(request);
    const Value& target = request.at("target");
    const auto arch = target.optional_string("arch");
    Assessment assessment;
    // The system compiles a Metal library for whatever GPU it has, so a build need list none.
    if ((!arch || !build.archs.empty()) && assessment.can_compare_archs(build, arch, "Apple GPU")) {
        judge_families(assessment, build, *arch);
    }
    if (build.compiled) {
        judge_macos(assessment, build, host_of(target));
    }
    return assessment.to_answer();
}

Value install(const Value& request) {
    return StagedFiles(request).to_answer();
}

// Metal code names no GPU. What limits it is the oldest macOS that its library was built for.
Value inspect(const Value& request) {
    const std::string& path = request.at("file").as_string();
    const MappedFile file(path);
    Value answer = Value::object();
    if (MachOFile::is_macho(file.bytes())) {
        if (const auto macos = MachOFile(file.bytes(), path).minimum_macos()) {
            answer.set("floors", Value::object({{"macos", macos->to_string()}}));
        }
    }
    return answer;
}

}  // namespace khub::plugin
