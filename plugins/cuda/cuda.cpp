#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "binary/elf_file.hpp"
#include "cuda/capability.hpp"
#include "cuda/fatbin.hpp"
#include "sdk/judging.hpp"
#include "sdk/plugin.hpp"

namespace khub::plugin {
namespace {

/// A CUDA version, the first Linux driver that supports it, and the PTX that it writes.
struct Level {
    std::string_view cuda;
    std::string_view release;
    std::string_view ptx;
};

constexpr std::array<Level, 14> levels{{
    {"11.0", "450.80.02", "7.0"},
    {"11.8", "520.61.05", "7.8"},
    {"12.0", "525.60.13", "8.0"},
    {"12.1", "530.30.02", "8.1"},
    {"12.2", "535.54.03", "8.2"},
    {"12.3", "545.23.06", "8.3"},
    {"12.4", "550.54.14", "8.4"},
    {"12.5", "555.42.02", "8.5"},
    {"12.6", "560.28.03", "8.5"},
    {"12.8", "570.26", "8.7"},
    {"12.9", "575.51.03", "8.8"},
    {"13.0", "580.65.06", "9.0"},
    {"13.1", "590.44.01", "9.1"},
    {"13.2", "595.45.04", "9.2"},
}};

/// CUDA 13.N writes PTX 9.N.
constexpr int ptx_majors_behind = 4;

std::string needed_driver(const Version& level) {
    for (const Level& known : levels) {
        if (Version::parse(known.cuda) == level) {
            return fmt::format("a driver for CUDA {} (release {} or newer)", known.cuda,
                               known.release);
        }
    }
    return fmt::format("a driver for CUDA {}", level.to_string());
}

std::string driver_shortfall(std::string_view subject, const Version& needed, const Value& target) {
    const auto release = target.optional_string("driver_release");
    return fmt::format("{} needs {}, and the driver{} supports CUDA {}", subject,
                       needed_driver(needed), release ? fmt::format(" ({})", *release) : "",
                       target.at("driver").as_string());
}

/// Minor versions are compatible for machine code only: a driver compiles no PTX newer than itself.
std::optional<Version> level_for_ptx(const OfferedBuild& build) {
    const auto isa = build.floors.find("ptx");
    if (isa == build.floors.end()) {
        return build.toolkit;
    }
    const auto* first = std::ranges::find_if(
        levels, [&](const Level& level) { return Version::parse(level.ptx) >= isa->second; });
    // Beyond the table, the numbers go on in step.
    const Version level = first != levels.end() ? Version::parse(first->cuda)
                                                : Version{isa->second.major() + ptx_majors_behind,
                                                          isa->second.minor()};
    return std::max(build.toolkit, std::optional(level));
}

/// No CUDA that khub knows of writes a later major, so which driver compiles one is a guess.
bool has_unknown_ptx(const OfferedBuild& build) {
    const auto isa = build.floors.find("ptx");
    return isa != build.floors.end() &&
           isa->second.major() > Version::parse(levels.back().ptx).major();
}

/// From this release on, Orin takes the binaries of Arm servers, and so the code of 8.0 and 8.6.
constexpr std::string_view first_cuda_with_plain_orin = "13.2";

struct Coverage {
    bool native = false;
    bool disputed = false;
    bool ptx = false;
    Strings unread;
};

Coverage coverage_of(const OfferedBuild& build, Capability device) {
    Coverage coverage;
    for (const std::string& text : build.archs) {
        if (const auto arch = DeclaredArch::parse(text)) {
            const auto reach = arch->machine_code_on(device);
            const bool runs = reach == DeclaredArch::Reach::runs;
            const bool has_machine_code = !contains(build.without_machine_code, text);
            coverage.native |= has_machine_code && runs;
            coverage.disputed |= has_machine_code && reach == DeclaredArch::Reach::disputed;
            coverage.ptx |= arch->ptx_reaches(device) || (arch->has_ptx && runs);
        } else {
            coverage.unread.push_back(text);
        }
    }
    return coverage;
}

/// Returns the driver level that the chosen code needs beyond its toolkit's major.
std::optional<Version> judge_archs(Assessment& assessment, const OfferedBuild& build,
                                   const Value& target, Capability device) {
    const Coverage coverage = coverage_of(build, device);
    const std::string name = fmt::format("{} ({}.{})", device.arch(), device.major, device.minor);
    const auto driver = version_in(target, "driver");
    auto ptx_level = build.compiled ? level_for_ptx(build) : std::nullopt;
    const bool may_compile = target.optional_bool("ptx_jit").value_or(true);
    const bool can_compile = !driver || !ptx_level || *driver >= *ptx_level;
    const bool ignores_machine_code = build.compiled && (coverage.native || coverage.disputed) &&
                                      target.optional_bool("force_ptx_jit").value_or(false);
    const std::string only_ptx = ignores_machine_code
                                     ? "CUDA_FORCE_PTX_JIT leaves only the PTX, and compiling it"
                                     : fmt::format("only PTX fits {}, and compiling it", name);
    const Version orin_level = Version::parse(first_cuda_with_plain_orin);
    const bool runs_on_orin =
        coverage.disputed && device == orin && driver.value_or(orin_level) >= orin_level &&
        (build.toolkit ? build.toolkit : version_in(target, "cuda")) >= orin_level;

    Judgement& judgement = assessment.judgement;
    if ((coverage.native || runs_on_orin) && !ignores_machine_code) {
        assessment.code = "native";
        return coverage.native ? std::nullopt : std::optional(orin_level);
    }
    if (coverage.ptx && may_compile && can_compile) {
        assessment.code = "jit";
        if (!has_unknown_ptx(build)) {
            return ptx_level;
        }
        judgement.add(Verdict::unproven, "driver",
                      fmt::format("{} needs a driver for PTX {}, which khub does not know",
                                  only_ptx, build.floors.at("ptx").to_string()));
    } else if (coverage.disputed && !ignores_machine_code) {
        judgement.add(Verdict::unproven, "arch",
                      fmt::format("the build has {}, and reports disagree on whether {} runs the "
                                  "code of other 8.x GPUs",
                                  join(build.archs, ", "), name));
    } else if (!coverage.unread.empty()) {
        assessment.doubt_archs(coverage.unread, name);
    } else if (!coverage.ptx && ignores_machine_code) {
        judgement.add(Verdict::no, "driver",
                      fmt::format("CUDA_FORCE_PTX_JIT makes the driver ignore machine code, and "
                                  "the build has no PTX for {}",
                                  name));
    } else if (!coverage.ptx) {
        assessment.refuse_archs(build, name);
    } else if (!may_compile) {
        judgement.add(Verdict::no, "driver", only_ptx + " is forbidden by CUDA_DISABLE_PTX_JIT");
    } else {
        judgement.add(Verdict::no, "driver", driver_shortfall(only_ptx, *ptx_level, target));
    }
    return std::nullopt;
}

constexpr std::string_view first_driver_with_zstd = "12.4";

/// The libraries whose sonames end in CUDA's major. The others count their versions in their own
/// way.
Strings numbered_libraries() {
    return {"libcudart", "libcublas", "libcublasLt", "libnvJitLink", "libnvrtc"};
}

Strings driver_libraries() {
    return {"libcuda.so.1", "libnvidia-ml.so.1", "libnvcuvid.so.1", "libnvidia-encode.so.1",
            "libnvidia-opticalflow.so.1"};
}

Strings archs_with_ptx_alone(Fatbin::CodeByArch code) {
    std::erase_if(code, [](const auto& entry) { return entry.second.sass; });
    return Fatbin::archs_of(code);
}

Value write_part(const Fatbin::Part& part) {
    Floors floors;
    for (const auto& [arch, found] : part.code) {
        if (found.ptx) {
            raise_floor(floors, "ptx", *found.ptx);
        }
    }
    return Value::object({{"archs", Fatbin::archs_of(part.code)},
                          {"without_machine_code", archs_with_ptx_alone(part.code)},
                          {"floors", write_floors(floors)},
                          {"count", part.count}});
}

/// Code for a newer GPU, or for one GPU's own features, is called only where it runs.
bool is_for_other_gpus(const std::string& code, const std::string& device) {
    const auto arch = DeclaredArch::parse(code);
    return !arch || arch->suffix != 0 || arch->capability > Capability::of_device(device);
}

Value code_entry(const Fatbin::Arch& arch, std::string_view kind) {
    return Value::object({{"arch", arch.to_string()}, {"kind", kind}});
}

}  // namespace

Value describe(const Value& /*request*/) {
    const Value options = Value::array({
        option("arch", "string", "the compute capability: sm_90"),
        option("driver", "version", "the highest CUDA version that the driver supports"),
        option("driver_release", "string", "the driver's own number, for messages"),
        option("cuda", "version", "the toolkit that the framework was built with"),
        option("ptx_jit", "boolean", "false when the driver may not compile PTX"),
        option("force_ptx_jit", "boolean", "true when the driver ignores machine code"),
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
          Value::object(
              {{"attribute", "cuda"}, {"title", "CUDA"}, {"rule", "same-major-minor-not-above"}})},
         {"probe_variables",
          Strings{"CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "CUDA_DISABLE_PTX_JIT",
                  "CUDA_FORCE_PTX_JIT", "NVIDIA_VISIBLE_DEVICES"}},
         {"built_into_torch", true},
         {"torch_library", "libtorch_cuda.so"},
         {"driver_symbols", Strings{"cu[A-Z]*", "nvml*", "cuvid*", "NvEnc*", "NvOF*"}},
         {"forward_driver_folder", "/usr/local/cuda/compat"},
         {"driver_libraries", driver_libraries()},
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

Value judge(const Value& request) {
    const OfferedBuild build(request);
    const Value& target = request.at("target");
    Assessment assessment;

    std::optional<Version> level;
    // A build without compiled code runs on the framework's toolkit.
    if (const auto toolkit = build.toolkit ? build.toolkit : version_in(target, "cuda")) {
        level = Version{toolkit->major(), 0};
        if (const auto driver = version_in(target, "driver"); driver && *driver < *level) {
            assessment.judgement.add(
                Verdict::no, "driver",
                driver_shortfall(fmt::format("CUDA {}", toolkit->major()), *level, target));
        }
    }
    if (const auto floor = build.floors.find("driver"); floor != build.floors.end()) {
        if (const auto driver = version_in(target, "driver"); driver && *driver < floor->second) {
            assessment.judgement.add(
                Verdict::no, "driver",
                driver_shortfall("the build's compressed device code", floor->second, target));
        }
    }
    const auto arch = target.optional_string("arch");
    const auto device = arch ? Capability::of_device(*arch) : std::nullopt;
    if (assessment.can_compare_archs(build, device ? arch : std::nullopt, "NVIDIA GPU")) {
        level = std::max(level, judge_archs(assessment, build, target, *device));
    }
    if (level && target.find("driver") == nullptr) {
        assessment.assumptions.push_back("the target has " + needed_driver(*level));
    }
    return assessment.to_answer();
}

Value install(const Value& request) {
    StagedFiles files(request);
    files.judge_parts(request, is_for_other_gpus);
    files.list_runtime({"libcudart.", "libcublas", "libcudnn", "libcufft.", "libcurand.",
                        "libcusolver.", "libcusparse", "libnccl.", "libnvJitLink.", "libnvrtc."});
    if (const auto& toolkit = files.build().toolkit) {
        for (const std::string& stem : numbered_libraries()) {
            files.require_soname_major(stem, toolkit->major(), "CUDA " + toolkit->to_string());
        }
    }
    const Value& target = request.at("target");
    const auto driver = version_in(target, "driver");
    if (driver && driver < files.driver_floor()) {
        files.refuse("driver", driver_shortfall("the build's compressed device code",
                                                *files.driver_floor(), target));
    }
    return files.to_answer(driver_libraries());
}

Value inspect(const Value& request) {
    const std::string& path = request.at("file").as_string();
    const MappedFile file(path);
    if (!ElfFile::is_elf(file.bytes())) {
        return Value::object();
    }
    const ElfFile library(file.bytes(), path);
    const auto section = library.find_section(".nv_fatbin");
    const Fatbin fatbin = section ? Fatbin::read(*section) : Fatbin{};

    Value code = Value::array();
    std::optional<Version> newest_ptx;
    for (const auto& [arch, found] : fatbin.code) {
        if (found.sass) {
            code.push_back(code_entry(arch, "sass"));
        }
        if (found.ptx) {
            code.push_back(code_entry(arch, "ptx").set("version", found.ptx->to_string()));
            newest_ptx = std::max(newest_ptx, found.ptx);
        }
        if (found.lto) {
            code.push_back(code_entry(arch, "lto"));
        }
    }
    Value answer = Value::object({{"code", code}});
    if (const Strings archs = fatbin.archs(); !archs.empty()) {
        Value parts = Value::array();
        for (const Fatbin::Part& part : fatbin.parts) {
            parts.push_back(write_part(part));
        }
        answer.set("archs", archs)
            .set("without_machine_code", archs_with_ptx_alone(fatbin.code))
            .set("parts", parts);
    }
    if (newest_ptx) {
        answer.set("floors", Value::object({{"ptx", newest_ptx->to_string()}}));
    }
    if (const auto major = runtime_major(library, numbered_libraries())) {
        answer.set("toolkit", std::to_string(*major));
    } else if (newest_ptx && library.find_section(".nvFatBinSegment")) {
        // nvcc linked the runtime in, and only the PTX that it wrote tells which.
        answer.set("toolkit", std::to_string(newest_ptx->major() + ptx_majors_behind));
    }
    if (fatbin.zstd_sass) {
        answer.set("driver", first_driver_with_zstd);
    }
    return answer;
}

}  // namespace khub::plugin
