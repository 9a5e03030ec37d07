#include <sys/utsname.h>
#include <unistd.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif
#ifdef __GLIBC__
#include <gnu/libc-version.h>
#endif
#ifdef __APPLE__
#include <sys/sysctl.h>
#else
#include <sys/auxv.h>
#endif

#include <array>
#include <cstring>

#include "base/version.hpp"
#include "sdk/plugin.hpp"
#include "sdk/probing.hpp"

namespace khub::plugin {
namespace {

// Features are named as in Linux's /proc/cpuinfo.
void set_feature(Value& cpu, std::string_view name, bool present) {
    cpu.set(std::string("feature.").append(name), present);
}

#ifdef __APPLE__
std::string system_value(const char* name) {
    std::array<char, 256> buffer{};
    std::size_t size = buffer.size() - 1;
    return sysctlbyname(name, buffer.data(), &size, nullptr, 0) == 0 ? buffer.data() : "";
}
#endif

#if defined(__x86_64__)

using Registers = std::array<unsigned, 4>;

Registers cpuid(unsigned leaf, unsigned subleaf = 0) {
    Registers registers{};
    __get_cpuid_count(leaf, subleaf, &registers[0], &registers[1], &registers[2], &registers[3]);
    return registers;
}

std::string brand_name() {
    constexpr unsigned first_leaf = 0x80000002;
    std::array<char, 3 * sizeof(Registers) + 1> name{};
    for (unsigned part = 0; part < 3; ++part) {
        std::memcpy(&name.at(part * sizeof(Registers)), cpuid(first_leaf + part).data(),
                    sizeof(Registers));
    }
    return std::string(trim(name.data()));
}

void add_features(Value& cpu) {
    const Registers basic = cpuid(1);
    const Registers extended = cpuid(7);
    const Registers later = extended[0] >= 1 ? cpuid(7, 1) : Registers{};

    // The system must also save a feature's registers, which XCR0 tells.
    constexpr unsigned osxsave_bit = 27;
    unsigned saved = 0;
    if ((basic[2] >> osxsave_bit & 1) != 0) {
        asm("xgetbv" : "=a"(saved) : "c"(0) : "edx");
    }
    constexpr unsigned avx = 0x6;
    constexpr unsigned avx512 = 0xe6;
    constexpr unsigned amx = 0x60000;

    struct Feature {
        std::string_view name;
        unsigned word;
        unsigned bit;
        unsigned state;
    };
    for (const Feature& feature : std::initializer_list<Feature>{
             {"sse4_2", basic[2], 20, 0},
             {"avx", basic[2], 28, avx},
             {"fma", basic[2], 12, avx},
             {"f16c", basic[2], 29, avx},
             {"bmi2", extended[1], 8, 0},
             {"avx2", extended[1], 5, avx},
             {"avx_vnni", later[0], 4, avx},
             {"avx512f", extended[1], 16, avx512},
             {"avx512dq", extended[1], 17, avx512},
             {"avx512cd", extended[1], 28, avx512},
             {"avx512bw", extended[1], 30, avx512},
             {"avx512vl", extended[1], 31, avx512},
             {"avx512_vnni", extended[2], 11, avx512},
             {"avx512_bf16", later[0], 5, avx512},
             {"avx512_fp16", extended[3], 23, avx512},
             {"amx_tile", extended[3], 24, amx},
             {"amx_int8", extended[3], 25, amx},
             {"amx_bf16", extended[3], 22, amx},
         }) {
        set_feature(
            cpu, feature.name,
            (feature.word >> feature.bit & 1) != 0 && (saved & feature.state) == feature.state);
    }
    if (const std::string model = brand_name(); !model.empty()) {
        cpu.set("model", model);
    }
}

#elif defined(__aarch64__) && defined(__APPLE__)

void add_features(Value& cpu) {
    for (const auto& [name, key] : {std::pair{"asimd", "hw.optional.neon"},
                                    {"asimdhp", "hw.optional.arm.FEAT_FP16"},
                                    {"asimddp", "hw.optional.arm.FEAT_DotProd"},
                                    {"i8mm", "hw.optional.arm.FEAT_I8MM"},
                                    {"bf16", "hw.optional.arm.FEAT_BF16"},
                                    {"sme", "hw.optional.arm.FEAT_SME"}}) {
        set_feature(cpu, name, system_value(key) == "\1");
    }
    cpu.set("model", system_value("machdep.cpu.brand_string"));
}

#elif defined(__aarch64__)

void add_features(Value& cpu) {
    for (const auto& [name, bit] :
         {std::pair{"asimd", 1}, {"asimdhp", 10}, {"asimddp", 20}, {"sve", 22}}) {
        set_feature(cpu, name, (getauxval(AT_HWCAP) >> bit & 1) != 0);
    }
    for (const auto& [name, bit] :
         {std::pair{"sve2", 1}, {"i8mm", 13}, {"bf16", 14}, {"sme", 23}}) {
        set_feature(cpu, name, (getauxval(AT_HWCAP2) >> bit & 1) != 0);
    }
    cpu.set("page_size", sysconf(_SC_PAGESIZE));
}

#else

void add_features(Value& /*cpu*/) {}

#endif

}  // namespace

Value probe(const Value& request) {
    Survey survey(request);
    utsname system{};
    if (uname(&system) != 0) {
        throw os_error("ask", "uname", errno);
    }
    Value cpu = Value::object({{"machine", system.machine}, {"os", system.sysname}});
#ifdef __GLIBC__
    if (const auto glibc = Version::parse_prefix(gnu_get_libc_version())) {
        cpu.set("glibc", glibc->to_string());
    }
    survey.watch_library_of(reinterpret_cast<const void*>(&gnu_get_libc_version));
#endif
#ifdef __APPLE__
    if (const auto macos = Version::parse_prefix(system_value("kern.osproductversion"))) {
        cpu.set("macos", macos->to_string());
    }
#endif
    if (const long cores = sysconf(_SC_NPROCESSORS_ONLN); cores > 0) {
        cpu.set("num-cores", cores);
    }
    add_features(cpu);
    survey.add_device(cpu);
    return survey.to_answer();
}

}  // namespace khub::plugin
