#include <rapidcheck.h>

#include "backend/fixtures.hpp"
#include "base/atomic_file.hpp"
#include "base/json.hpp"
#include "base/toml.hpp"
#include "support/errors.hpp"

namespace khub {
namespace {

std::vector<Target> in_project(const std::string& toml, std::string_view spec,
                               const fs::path& folder = {}) {
    return TargetParser(real_backends(), real_catalog().tags(), parse_toml(toml, "khub.toml"),
                        folder)
        .parse(spec);
}

TEST_CASE("pairs after a tag take the types of their options") {
    const Target target = target_of(
        " NVIDIA/H100, torch=2.10 ,cuda=12.8,cxx11_abi=True,sm_count=114,glibc=2.28,"
        "feature.fp8=true,host.feature.avx2=false");
    CHECK(target.kind() == "cuda");
    CHECK(target.tag() == "nvidia/h100");
    CHECK(target.keys() == Strings{"cuda", "gpu"});
    CHECK(target.device_type() == 2);
    CHECK(target.string("arch") == "sm_90");
    CHECK(target.string("torch") == "2.10");
    CHECK(target.boolean("cxx11_abi") == true);
    CHECK(target.integer("sm_count") == 114);
    CHECK(target.integer("thread_warp_size") == 32);
    CHECK(target.boolean("feature.fp8") == true);
    CHECK(target.host().kind() == "cpu");
    CHECK(target.host().string("glibc") == "2.28");
    CHECK(target.host().boolean("feature.avx2") == false);
    CHECK(target_of("rocm,pci_chip_id=0x75a3").integer("pci_chip_id") == 30115);
}

TEST_CASE("machine and os stay absent unless the target or its tag gives them") {
    CHECK(target_of("nvidia/h100").host().find("machine") == nullptr);
    CHECK(target_of("cpu").find("os") == nullptr);
    CHECK(target_of("nvidia/gh200").host().string("machine") == "aarch64");
    CHECK(target_of("nvidia/gh200,machine=AMD64").host().string("machine") == "x86_64");
    const Target cpu = target_of("cpu,machine=arm64,host.os=macos");
    CHECK_FALSE(cpu.has_host());
    CHECK(cpu.string("machine") == "aarch64");
    CHECK(cpu.string("os") == "darwin");
}

TEST_CASE("TVM's JSON and tags are read") {
    const Target cuda = target_of(R"({"kind": "cuda", "tag": "any label", "keys": ["cuda", "gpu"],
        "arch": "sm_90a", "max_num_threads": 512, "host": "llvm"})");
    CHECK(cuda.string("arch") == "sm_90");
    CHECK(cuda.tag() == "any label");
    CHECK(cuda.integer("max_num_threads") == 512);

    const Target rocm = target_of(
        R"({"kind": "rocm", "mcpu": "gfx90a:xnack+", "mtriple": "amdgcn-amd-amdhsa-hcc"})");
    CHECK(rocm.string("arch") == "gfx90a");
    CHECK(rocm.boolean("xnack") == true);
    CHECK(rocm.device_type() == 10);

    const Target pi = target_of(R"({"kind": "llvm", "mtriple": "aarch64-linux-gnu", "device": "arm",
        "mattr": ["+neon", "-sve"], "host": {"kind": "llvm", "num-cores": 4}})");
    CHECK(pi.kind() == "cpu");
    CHECK(pi.keys() == Strings{"arm", "cpu"});
    CHECK(pi.string("machine") == "aarch64");
    CHECK(pi.string("os") == "linux");
    CHECK(pi.boolean("feature.asimd") == true);
    CHECK(pi.boolean("feature.sve") == false);
    CHECK(pi.integer("num-cores") == 4);

    CHECK(target_of("nvidia/nvidia-a100").integer("l2_cache_size_bytes") == 41943040);
    CHECK(target_of("nvidia/nvidia-b100").string("arch") == "sm_100");
    CHECK(target_of("nvidia/jetson-agx-orin-64gb").host().string("machine") == "aarch64");
    CHECK(target_of("apple/m2-gpu").host().string("os") == "darwin");
    CHECK(target_of("aws/cpu/c5.12xlarge").keys() == Strings{"x86", "cpu"});
    CHECK(target_of(R"({"kind": "metal"})").integer("max_function_args") == 31);
    CHECK(target_of("cpu,target_device_type=12").device_type() == 12);
}

TEST_CASE("keys and a whole host replace the tag's, and a part of a host adds to it") {
    CHECK(target_of(R"({"tag": "nvidia/h100", "keys": ["a", "a"], "device": "b"})").keys() ==
          Strings{"a", "b"});
    CHECK(target_of(R"({"tag": "nvidia/gh200", "host": {"kind": "cpu"}})").host().find("machine") ==
          nullptr);
    const Target added =
        in_project(R"(a = { tag = "nvidia/gh200", host.glibc = "2.35", feature.fp8 = true })", "a")
            .at(0);
    CHECK(added.host().string("machine") == "aarch64");
    CHECK(added.host().string("glibc") == "2.35");
    CHECK(added.boolean("feature.fp8") == true);
}

TEST_CASE("a project's name comes before a tag and a kind, and may build on either") {
    const std::string toml = R"(
        cpu = "cpu,torch=2.13"
        h100 = "nvidia/h100,torch=2.13,cuda=13.0"
        next = "h100,torch=2.14"
        mi300x = { tag = "amd/mi300x", torch = "2.13", rocm = "7.2", machine = "aarch64" }
        ping = "pong"
        pong = "ping"
        bare = { kind = "cpu", torch = 2.10 })";
    CHECK(in_project(toml, "cpu").at(0).string("torch") == "2.13");
    const Target next = in_project(toml, "next,cuda=12.8").at(0);
    CHECK(next.string("torch") == "2.14");
    CHECK(next.string("cuda") == "12.8");
    CHECK(in_project(toml, "mi300x").at(0).host().string("machine") == "aarch64");
    check_mentions(error_of([&] { in_project(toml, "ping"); }), "`ping` is not");
    check_mentions(error_of([&] { in_project(toml, "bare"); }), "khub.toml:8:");
    check_mentions(error_of([&] { in_project(toml, "bare"); }), "put it in quotes");
}

TEST_CASE("a file holds one machine, and pairs go to the targets that have the option") {
    const TempDir folder;
    const fs::path file = folder.write("node.json", R"({"backends": [], "targets": [
        {"kind": "cuda", "arch": "sm_90"}, "nvidia/l4", {"kind": "cpu"}]})");
    CHECK(target_of("@" + file.string()).string("arch") == "sm_90");
    const auto node =
        in_project(R"(node = "@node.json")", "node,cuda=12.8,glibc=2.35", folder.path());
    REQUIRE(node.size() == 3);
    CHECK(node[1].string("arch") == "sm_89");
    CHECK(node[1].string("cuda") == "12.8");
    CHECK(node[2].find("cuda") == nullptr);
    CHECK(node[0].host().string("glibc") == "2.35");
    CHECK(node[2].string("glibc") == "2.35");
}

TEST_CASE("a malformed target is refused with its cause") {
    for (const auto& [spec, cause] : std::vector<std::pair<std::string, std::string>>{
             {"", "the target is empty"},
             {"h100", "did you mean `nvidia/h100`"},
             {"tpu", "the kinds are cpu, cuda"},
             {"llvm -mcpu=skylake", "is not a target"},
             {"cuda,", "expected KEY=VALUE"},
             {"cuda,arch", "expected KEY=VALUE"},
             {"cuda,arch=", "expected KEY=VALUE"},
             {"cuda,arhc=sm_90", "did you mean `arch`"},
             {"cuda,cu_count=1", "its options are arch, driver"},
             {"cuda,host.arch=sm_90", "a cpu target has no option `arch`"},
             {"cuda,torch=2.13,torch=2.13", "given twice"},
             {"cuda,machine=x86_64,host.machine=aarch64", "given twice"},
             {"cuda,arch=9.0", "write `arch=sm_90`"},
             {"cuda,arch=gfx942", "like `sm_90`"},
             {"cuda,driver=550.54", "a CUDA version"},
             {"cuda,sm_count=many", "a whole number"},
             {"cuda,sm_count=-1", "cannot be negative"},
             {"cuda,cxx11_abi=maybe", "`true` or `false`"},
             {"cuda,libs=cublas", "as JSON"},
             {"cuda,kind=cpu", "cannot follow a comma"},
             {"cuda,feature.=1", "no option `feature.`"},
             {"cuda,host=rocm", "a host must be"},
             {"cpu,torch=2.13.0+cu128", "write `torch=2.13.0`"},
             {"cpu,machine=aarch46", "did you mean `aarch64`"},
             {"cpu,os=plan9", "linux, darwin or windows"},
             {"cpu,machine=x86_64,mtriple=aarch64-linux-gnu", "but `mtriple`"},
             {"rocm,arch=gfx11-generic", "one processor"},
             {"rocm,arch=gfx942,mcpu=gfx90a", "two different values"},
             {"rocm,mtriple=x86_64", "amdgcn-amd-amdhsa-hcc"},
             {"neuron,arch=tpu", "like `trn2`"},
             {"@/nowhere/node.json", "/nowhere/node.json"},
             {R"({"kind": "cuda")", "the target"},
             {R"(["cuda"])", "a string or an object"},
             {R"({"arch": "sm_90"})", "needs a `kind` or a `tag`"},
             {R"({"kind": 2})", "expected a string"},
             {R"({"kind": "vulkan"})", "khub-backend-vulkan.so"},
             {R"({"kind": "../cpu"})", "no plugin offers"},
             {R"({"tag": "nvidia/h900"})", "is not a tag"},
             {R"({"kind": "cuda", "attrs": {}})", "no option `attrs`"},
             {R"({"kind": "cuda", "from_device": 0})", "khub target probe"},
             {R"({"kind": "cuda", "os": "linux", "host": {"os": "darwin"}})", "given twice"},
             {R"({"kind": "cuda", "os": "linux", "host.os": "darwin"})", "given twice"},
             {R"({"targets": []})", "1 to 256"},
             {R"({"targets": [{"targets": ["cpu", "cpu"]}]})", "one target is needed"},
         }) {
        CAPTURE(spec);
        const Error error = error_of([&spec = spec] { target_of(spec); });
        CHECK(error.code() == Errc::invalid_input);
        check_mentions(error, cause);
    }
}

TEST_CASE("tags and files that lead back to themselves are refused") {
    const TagTable tags{{"a/a", Value::object({{"tag", "a/b"}})}, {"a/b", "a/a,torch=2.13"}};
    check_mentions(error_of([&] { (void)TargetParser(real_backends(), tags).parse("a/a"); }),
                   "loop");
    const TempDir folder;
    const std::string spec = "@" + (folder.path() / "self.json").string();
    folder.write("self.json", to_json(spec));
    check_mentions(error_of([&] { target_of(spec); }), "loop");
}

TEST_CASE("a target is bounded in its members and their size, however they are spelled") {
    Value features = Value::object();
    std::string pairs = "cuda";
    for (int index = 0; index < 600; ++index) {
        features.append(std::to_string(index), true);
        pairs += ",feature." + std::to_string(index) + "=1";
    }
    const auto refusal = [](const char* key, const Value& value) {
        return error_of(
            [&] { target_of(to_json(Value::object({{"kind", "cpu"}, {key, value}}))); });
    };
    check_mentions(error_of([&] { target_of(pairs); }), "at most 512 members");
    check_mentions(refusal("feature", features), "at most 512 members");
    check_mentions(refusal("keys", Strings(2000, "key")), "attribute holds at most 4");
}

TEST_CASE("every tag is valid, and its JSON reads back as the same target") {
    for (const auto& [tag, config] : real_catalog().tags()) {
        const Target target = target_of(tag);
        CHECK(target.tag() == tag);
        CHECK(target_of(to_json(target.to_json())) == target);
    }
}

TEST_CASE("random specs read back from their JSON") {
    CHECK(rc::check([] {
        std::string spec = *rc::gen::element<std::string>("cpu", "cuda", "amd/mi355x", "xpu");
        for (const char* pair : {",torch=2.10", ",machine=arm64", ",feature.a=7", ",mlx=0",
                                 ",device=extra", ",model=a \"b\"", ",host.feature.b=x"}) {
            spec += *rc::gen::arbitrary<bool>() ? pair : "";
        }
        const Target target = target_of(spec);
        RC_ASSERT(target_of(to_json(target.to_json())) == target);
    }));
}

}  // namespace
}  // namespace khub
