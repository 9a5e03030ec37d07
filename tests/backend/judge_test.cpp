#include "backend/fixtures.hpp"
#include "support/errors.hpp"

namespace khub {
namespace {

constexpr const char* cu128 = "torch213-cxx11-cu128-x86_64-linux";
constexpr const char* cu130 = "torch213-cxx11-cu130-x86_64-linux";
constexpr const char* cu132 = "torch213-cxx11-cu132-x86_64-linux";
constexpr const char* rocm72 = "torch213-cxx11-rocm72-x86_64-linux";
constexpr const char* xpu2025 = "torch213-cxx11-xpu20253-x86_64-linux";
constexpr const char* metal = "torch213-metal-aarch64-darwin";

Fit judge(const std::string& target, const char* variant, const std::string& archs = "",
          std::map<std::string, Version> floors = {}) {
    const BuildNeeds needs{.archs = archs.empty() ? std::nullopt : std::optional(split(archs, ' ')),
                           .floors = std::move(floors)};
    return real_backends().judge(variant, needs, target_of(target));
}

/// The verdict, or for `yes` the sort of code.
std::string outcome(const Fit& fit) {
    constexpr std::array sorts{"native", "yes", "generic", "jit"};
    return fit.judgement.verdict() == Verdict::yes
               ? sorts.at(static_cast<std::size_t>(fit.code))
               : std::string(to_string(fit.judgement.verdict()));
}

std::string reasons(const Fit& fit) {
    return join(fit.judgement.texts(), "\n");
}

struct Row {
    std::string target;
    std::string archs;
    std::string expected;
};

void check_rows(const char* variant, const std::vector<Row>& rows) {
    for (const Row& row : rows) {
        CAPTURE(row.target);
        CAPTURE(row.archs);
        CHECK(outcome(judge(row.target, variant, row.archs)) == row.expected);
    }
}

TEST_CASE("CUDA machine code runs on later minors of its major, and never across majors") {
    check_rows(cu128, {{"nvidia/rtx-3090", "8.0", "native"},
                       {"nvidia/a100", "8.6", "no"},
                       {"nvidia/b200", "8.0 9.0a", "no"},
                       {"nvidia/b200", "12.0", "no"},
                       {"nvidia/rtx-5090", "9.0 10.0", "no"},
                       {"nvidia/b300", "10.0", "native"},
                       {"nvidia/v100", "7.5 8.0", "no"},
                       {"nvidia/v100", "7.0 7.5", "native"}});
    CHECK(reasons(judge("nvidia/b200", cu128, "8.0 9.0a")) ==
          "no code for sm_100 (10.0); the build has 8.0, 9.0a");
}

TEST_CASE("an `a` arch runs on one capability, and an `f` arch on its family") {
    check_rows(cu130, {{"nvidia/h100", "9.0a", "native"},
                       {"nvidia/b300", "10.0a", "no"},
                       {"nvidia/gb10", "12.0a", "no"},
                       {"nvidia/b300", "10.0f", "native"},
                       {"nvidia/b200", "10.3f", "no"},
                       {"nvidia/gb10", "12.0f", "native"},
                       {"nvidia/rtx-5090", "10.0f", "no"},
                       {"nvidia/b200", "9.0a+PTX", "no"},
                       {"nvidia/rtx-5090", "10.0f+PTX", "no"}});
}

TEST_CASE("plain PTX reaches every later GPU whose driver is as new as the toolkit") {
    check_rows(cu132, {{"nvidia/gb10,driver=13.2", "8.0+PTX", "jit"},
                       {"nvidia/gb10,driver=13.0", "8.0+PTX", "no"},
                       {"nvidia/gb10,driver=13.0", "8.0+PTX 12.0", "native"},
                       {"nvidia/l4,driver=13.0", "8.0+PTX", "native"},
                       {"nvidia/t4", "8.0+PTX", "no"},
                       {"nvidia/h100,ptx_jit=false", "8.0+PTX", "no"}});
    CHECK(reasons(judge("nvidia/gb10,driver=13.0", cu132, "8.0+PTX")) ==
          "only PTX fits sm_121 (12.1), and compiling it needs a driver for CUDA 13.2 (release "
          "595.45.04 or newer), and the driver supports CUDA 13.0");
    CHECK(outcome(judge("nvidia/h100,driver=12.8", cu128, "8.0+PTX", {{"ptx", {8, 8}}})) == "no");
}

TEST_CASE("Tegra chips share no machine code with desktop GPUs, and Orin is disputed") {
    check_rows(cu128, {{"nvidia/jetson-orin", "8.0", "unproven"},
                       {"nvidia/jetson-orin", "8.0 8.7", "native"},
                       {"nvidia/jetson-orin", "8.0+PTX", "jit"},
                       {"nvidia/jetson-orin,driver=12.6", "8.0+PTX", "unproven"},
                       {"nvidia/l4", "8.7", "no"},
                       {"nvidia/t4", "7.2", "no"},
                       {"cuda,arch=sm_72", "7.0", "no"},
                       {"cuda,arch=sm_101", "10.0", "no"},
                       {"nvidia/b300", "10.1", "no"},
                       {"nvidia/jetson-thor", "10.1", "native"}});
}

TEST_CASE("Orin runs the code of 8.0 and 8.6 once toolkit and driver are of CUDA 13.2") {
    check_rows(cu132, {{"nvidia/jetson-orin,driver=13.2", "8.0", "native"},
                       {"nvidia/jetson-orin", "8.6", "native"},
                       {"nvidia/jetson-orin,driver=13.2", "8.9", "no"},
                       {"nvidia/jetson-orin,driver=13.0", "8.0", "unproven"},
                       {"cuda,arch=sm_88,driver=13.2", "8.0", "unproven"}});
    check_rows(cu130, {{"nvidia/jetson-orin,driver=13.2", "8.0", "unproven"}});
    CHECK(contains(judge("nvidia/jetson-orin", cu132, "8.0").assumptions.at(0), "CUDA 13.2"));
}

TEST_CASE("PTX 9.N needs CUDA 13.N, and a later major is never a yes") {
    const auto with = [](const std::string& driver, Version ptx) {
        return outcome(judge("nvidia/h100" + driver, cu130, "8.0+PTX", {{"ptx", std::move(ptx)}}));
    };
    CHECK(with(",driver=13.3", {9, 4}) == "no");
    CHECK(with(",driver=13.4", {9, 4}) == "jit");
    CHECK(with(",driver=13.9", {10, 0}) == "no");
    CHECK(with(",driver=14.0", {10, 0}) == "unproven");
    CHECK(with("", {10, 0}) == "unproven");
}

TEST_CASE("where PTX is forced, machine code does not count") {
    check_rows(cu132, {{"nvidia/h100,force_ptx_jit=true", "9.0", "no"},
                       {"nvidia/h100,force_ptx_jit=true", "9.0 12.0+PTX", "no"},
                       {"nvidia/h100,force_ptx_jit=true", "9.0+PTX", "jit"},
                       {"nvidia/h100,force_ptx_jit=true", "9.0a+PTX", "jit"},
                       {"nvidia/h100,force_ptx_jit=true,driver=13.0", "9.0+PTX", "no"},
                       {"nvidia/h100,force_ptx_jit=true,ptx_jit=false", "9.0+PTX", "no"},
                       {"nvidia/jetson-orin,force_ptx_jit=true", "8.0", "no"}});
    CHECK(contains(reasons(judge("nvidia/h100,force_ptx_jit=true", cu132, "9.0")),
                   "CUDA_FORCE_PTX_JIT"));
}

TEST_CASE("the driver must be of the toolkit's major, and an omitted one is an assumption") {
    const Fit old = judge("nvidia/h100,driver=12.4,driver_release=550.54.14", cu130, "9.0");
    CHECK(reasons(old) ==
          "CUDA 13 needs a driver for CUDA 13.0 (release 580.65.06 or newer), and the driver "
          "(550.54.14) supports CUDA 12.4");
    CHECK(old.judgement.reasons.at(0).topic == "driver");
    CHECK(old.assumptions.empty());
    CHECK(outcome(judge("nvidia/h100,driver=12.0", cu128, "9.0")) == "native");
    CHECK(outcome(judge("nvidia/h100,driver=12.4,cuda=13.0", "torch-cuda")) == "no");
    CHECK(judge("nvidia/b200", cu132, "8.0+PTX").assumptions ==
          Strings{"the target has a driver for CUDA 13.2 (release 595.45.04 or newer)"});
}

TEST_CASE("what the target or the build does not say is unproven") {
    check_rows(cu128, {{"cuda", "9.0", "unproven"},
                       {"nvidia/b200", "", "unproven"},
                       {"nvidia/b200", "9.0 14.0q", "unproven"},
                       {"nvidia/h100", "9.0 14.0q", "native"},
                       {"cuda,arch=sm_145", "14.0", "native"},
                       {"cuda,driver=11.8", "9.0", "no"}});
    check_rows("torch-cuda", {{"nvidia/b200", "", "yes"}, {"nvidia/a100", "9.0", "no"}});
    check_rows(rocm72, {{"rocm", "gfx942", "unproven"}, {"amd/mi300x", "", "unproven"}});
}

TEST_CASE("ROCm code needs an equal processor, or a generic target that lists it") {
    check_rows(rocm72, {{"amd/mi300x", "gfx90a gfx942", "native"},
                        {"amd/mi355x", "gfx942", "no"},
                        {"amd/mi355x", "gfx9-4-generic", "generic"},
                        {"amd/mi355x", "gfx9-4-generic gfx950", "native"},
                        {"amd/mi210", "gfx9-generic", "no"},
                        {"amd/strix-halo", "gfx11-generic", "generic"},
                        {"rocm,arch=gfx1250", "gfx12-generic", "no"},
                        {"rocm,arch=gfx1250", "gfx12-5-generic", "generic"},
                        {"rocm,arch=gfx1154", "gfx11-generic", "generic"},
                        {"rocm,arch=gfx1171", "gfx11-generic", "no"},
                        {"rocm,arch=gfx1171", "gfx11-7-generic", "generic"},
                        {"rocm,arch=gfx1310", "gfx13-generic", "generic"},
                        {"rocm,arch=gfx1400", "gfx14-generic", "unproven"},
                        {"amd/mi300x", "amdgcnspirv", "jit"}});
    CHECK(reasons(judge("amd/strix-halo", rocm72, "gfx942 gfx1100")) ==
          "no code for gfx1151; the build has gfx942, gfx1100");
}

TEST_CASE("a mode in a ROCm target id must equal the device's") {
    check_rows(rocm72, {{"rocm,arch=gfx942:sramecc+:xnack-", "gfx942", "native"},
                        {"rocm,arch=gfx942:sramecc+:xnack-", "gfx942:xnack-", "native"},
                        {"rocm,arch=gfx942:sramecc+:xnack-", "gfx942:xnack+", "no"},
                        {"rocm,arch=gfx942:sramecc+:xnack-", "gfx942:sramecc-:xnack-", "no"},
                        {"amd/mi300x", "gfx942:xnack-", "unproven"},
                        {"amd/mi300x", "gfx942:xnack- gfx942:xnack+", "native"}});
}

TEST_CASE("XPU, Neuron and Metal builds fit the devices that their archs name") {
    check_rows(xpu2025, {{"intel/arc-b580", "", "yes"},
                         {"xpu", "", "unproven"},
                         {"intel/arc-a770", "pvc ats-m150", "native"},
                         {"xpu,arch=20.4.4", "bmg-g21", "generic"},
                         {"intel/arc-b580", "pvc", "no"},
                         {"intel/arc-b580", "pvc spir64", "jit"},
                         {"intel/arc-b580", "cri", "unproven"}});
    check_rows("torch-neuron", {{"aws/trn2", "", "yes"},
                                {"neuron", "", "unproven"},
                                {"neuron,arch=trn1n.32xlarge", "trn1", "native"},
                                {"aws/inf2", "trn1", "no"}});
    check_rows(metal, {{"apple/m3", "apple8", "yes"}, {"apple/m1", "apple8", "no"}});
}

TEST_CASE("a compiled Metal build needs macOS 26 unless it states its own floor") {
    CHECK(outcome(judge("apple/m3,macos=26.1", metal)) == "yes");
    CHECK(reasons(judge("apple/m3,macos=15.5", metal)) ==
          "needs macOS 26, and the target has macOS 15.5");
    CHECK(outcome(judge("apple/m3,macos=15.5", "torch-metal")) == "yes");
    CHECK(outcome(judge("apple/m3,macos=15.5", metal, "", {{"macos", {15, 0}}})) == "unproven");
    CHECK(reasons(judge("apple/m3,macos=14.2", metal, "", {{"macos", {15, 0}}})) ==
          "needs macOS 15.0, and the target has macOS 14.2");
    CHECK(judge("apple/m3", metal).assumptions == Strings{"the target has macOS 26 or newer"});
}

TEST_CASE("the host's glibc is judged for every backend, with both numbers") {
    const std::map<std::string, Version> floors{{"glibc", {2, 32}}, {"glibcxx", {3, 4, 30}}};
    const char* cpu = "torch213-cxx11-cpu-x86_64-linux";
    const std::string refusal = "needs glibc 2.32, and the target has glibc 2.28";
    CHECK(reasons(judge("cpu,glibc=2.28", cpu, "", floors)) == refusal);
    CHECK(reasons(judge("nvidia/h100,glibc=2.28", cu128, "9.0", floors)) == refusal);
    CHECK(outcome(judge("cpu,glibc=2.4", cpu, "", floors)) == "no");
    CHECK(outcome(judge("cpu,glibc=2.32,glibcxx=3.4.30", cpu, "", floors)) == "native");
    CHECK(outcome(judge("cpu,glibcxx=3.4.29", cpu, "", floors)) == "no");
    CHECK(judge("cpu", cpu, "", floors).assumptions ==
          Strings{"the target has glibc 2.32 or newer"});
}

TEST_CASE("each plugin describes its device type and its toolkit rule") {
    for (const auto& [name, device_type, rule] :
         std::vector<std::tuple<const char*, int, ToolkitRule>>{
             {"cpu", 1, ToolkitRule::none},
             {"cuda", 2, ToolkitRule::same_major_minor_not_above},
             {"metal", 8, ToolkitRule::none},
             {"rocm", 10, ToolkitRule::same_major_minor_not_above},
             {"xpu", 14, ToolkitRule::equal},
             {"neuron", 18, ToolkitRule::none}}) {
        const Backend& backend = real_backends().require(name);
        CHECK(backend.kind().device_type == device_type);
        CHECK(backend.kind().toolkit_rule == rule);
        CHECK(backend.kind().toolkit_attribute == (rule == ToolkitRule::none ? "" : name));
        CHECK_FALSE(backend.call("a call of a later khub", Value::object()).has_value());
    }
}

TEST_CASE("a backend without a plugin says where one would go") {
    const Error error = error_of([] { (void)real_backends().require("tpu"); });
    CHECK(error.code() == Errc::no_matching_build);
    check_mentions(error, "khub-backend-tpu.so");
    CHECK(real_backends().probe("cann").status == ProbeStatus::absent);
    CHECK(contains(real_backends().probe("cann").reason, "no plugin for the backend `cann`"));
}

}  // namespace
}  // namespace khub
