#include "author/build/release_list.hpp"

#include <doctest/doctest.h>

#include "author/build/compilation.hpp"
#include "author/build/step_record.hpp"

namespace khub {
namespace {

/// Its own pins, so that these tests outlive the preset's versions.
const ByName<PinnedTool>& sample_tools() {
    static const ByName<PinnedTool> tools = [] {
        ByName<PinnedTool> all;
        const auto add = [&](const std::string& tool, const char* version,
                             const std::string& machine = "") -> PinnedTool& {
            const std::string name = fmt::format("{}-{}-{}", tool, version, machine);
            return all[name] = {name, tool, Version::parse(version), machine};
        };
        for (const char* machine : {"x86_64", "aarch64"}) {
            add("gcc", "14.3", machine);
            add("libstdcxx", "8.5", machine);
            add("tvm-ffi", "0.1.9", machine).toolkits["cuda"] = {{13, 0}};
            add("torch", "2.12.1", machine).current = false;
            add("torch", "2.13.0", machine).toolkits["cuda"] = {{12, 6}, {13, 0}};
            add("torch", "2.14.0", machine).toolkits["cuda"] = {{13, 0}};
            add("torch", "2.14.1", machine).toolkits["cuda"] = {{13, 0}};
        }
        add("gcc", "13.4", "x86_64");
        add("python", "3.12");
        add("cuda", "12.6").newest_gcc = Version{13};
        add("cuda", "13.0").newest_gcc = Version{15};
        return all;
    }();
    return tools;
}

Manifest manifest_with(const std::string& backends, const std::string& tables) {
    return Manifest::parse(fmt::format("[general]\nname = 'tiny'\nversion = 1\nedition = 5\n"
                                       "license = 'MIT'\nbackends = [{}]\n{}",
                                       backends, tables),
                           "build.toml");
}

ReleaseList listed(const std::string& backends, const std::string& tables,
                   const std::vector<ReleaseTarget>& targets = {}) {
    return list_release(manifest_with(backends, tables), sample_tools(), targets);
}

std::string variant_names(const ReleaseList& list) {
    Strings names;
    for (const ReleaseVariant& variant : list.variants) {
        names.push_back(
            replace_all(replace_all(variant.name.to_string(), "-linux", ""), "-cxx11", ""));
    }
    return join(names, " ");
}

const ReleaseTarget cuda_on_x86{.backend = "cuda", .machine = "x86_64"};

TEST_CASE("a release has every current Torch, toolkit and CPU, and says what it leaves out") {
    const ReleaseList list = listed("'cpu', 'cuda', 'rocm'", "[torch]");
    CHECK(variant_names(list) ==
          "torch213-cpu-aarch64 torch213-cpu-x86_64 torch213-cu126-x86_64 torch213-cu130-aarch64 "
          "torch213-cu130-x86_64 torch214-cpu-aarch64 torch214-cpu-x86_64 torch214-cu130-aarch64 "
          "torch214-cu130-x86_64");
    CHECK(list.left_out ==
          Strings{"leaving out cuda 12.6 on aarch64: the catalog pins no `gcc` up to 13 for it",
                  "leaving out rocm: the catalog pins no toolchain for it"});
    CHECK(list.variants[2].tools.at("gcc")->name == "gcc-13.4-x86_64");
    CHECK(list.variants.back().tools.at("gcc")->name == "gcc-14.3-x86_64");
    CHECK(list.variants.back().tools.at("framework")->name == "torch-2.14.1-x86_64");
}

TEST_CASE("a stable-ABI kernel is built once for each toolkit, with the newest Torch that has it") {
    const ReleaseList list = listed("'cuda'", "[torch]\nstable-abi = '2.10'", {cuda_on_x86});
    REQUIRE(variant_names(list) ==
            "torch-stable-abi210-cu126-x86_64 torch-stable-abi210-cu130-x86_64");
    CHECK(list.variants[0].tools.at("framework")->name == "torch-2.13.0-x86_64");
    CHECK(list.variants[1].tools.at("framework")->name == "torch-2.14.1-x86_64");
}

TEST_CASE("naming a Torch does not change what a stable-ABI variant is built with") {
    for (const Version& torch : {Version{2, 10}, Version{2, 12}, Version{2, 13}, Version{2, 20}}) {
        const ReleaseList list =
            listed("'cpu'", "[torch]\nstable-abi = '2.10'",
                   {{.backend = "cpu", .machine = "x86_64", .framework = torch}});
        REQUIRE(list.variants.size() == 1);
        CHECK(list.variants[0].tools.at("framework")->name == "torch-2.14.1-x86_64");
    }
}

TEST_CASE("the manifest's bounds and flags narrow a release") {
    const std::string table = "[torch]\n[kernel.a]\ndepends = []\nsrc = []\n";
    const auto on_x86 = [](const std::string& tables) {
        return variant_names(listed("'cuda'", tables, {cuda_on_x86}));
    };
    CHECK(on_x86("[torch]\nminver = '2.14'") == "torch214-cu130-x86_64");
    CHECK(on_x86("[general.cuda]\nmaxver = '12.9'\n[torch]") == "torch213-cu126-x86_64");
    CHECK(on_x86(table + "backend = 'cuda'\ncuda-minver = '12.8'") ==
          "torch213-cu130-x86_64 torch214-cu130-x86_64");
    CHECK(variant_names(listed("'cpu'", table + "backend = 'cpu'\ncxx-flags = ['-mavx512f']")) ==
          "torch213-cpu-x86_64 torch214-cpu-x86_64");
}

TEST_CASE("each variant gets the archs of the targets that ask for it") {
    const ReleaseList list =
        listed("'cuda'", "[torch]\nmaxver = '2.13'",
               {{.backend = "cuda", .machine = "x86_64", .arch = "sm_90"},
                {.backend = "cuda", .toolkit = Version{12, 6}, .arch = "sm_80"},
                {.backend = "cuda", .machine = "aarch64"}});
    REQUIRE(variant_names(list) ==
            "torch213-cu126-x86_64 torch213-cu130-aarch64 torch213-cu130-x86_64");
    CHECK(list.variants[0].archs == Strings{"sm_80", "sm_90"});
    CHECK(list.variants[1].archs.empty());
    CHECK(list.variants[2].archs == Strings{"sm_90"});
}

TEST_CASE("a Torch that is not current is built for when a target names it") {
    CHECK(variant_names(
              listed("'cpu'", "[torch]", {{.backend = "cpu", .framework = Version{2, 12}}})) ==
          "torch212-cpu-aarch64 torch212-cpu-x86_64");
}

TEST_CASE("a target that gets no variant is refused, even beside one that does") {
    CHECK_THROWS_WITH(
        listed("'cuda'", "[torch]", {cuda_on_x86, {.backend = "cuda", .toolkit = Version{11, 8}}}),
        "a release of `tiny` has no variant for cuda 11.8");
    CHECK_THROWS_WITH(listed("'metal'", "[torch]"), "a release of `tiny` has no variant");
}

TEST_CASE("a tvm-ffi kernel needs no Python, but a static runtime for its CPU") {
    const ReleaseList list = listed("'cuda'", "[tvm-ffi]\nsrc = []");
    REQUIRE(variant_names(list) == "tvm-ffi01-cu130-x86_64");
    CHECK_FALSE(list.variants[0].tools.contains("python"));
    CHECK(contains(list.left_out.at(0), "no `cuda-runtime`"));
}

TEST_CASE("an old C++ standard is raised in each of its spellings") {
    CHECK(with_standard_at_least({"-std=c++17", "--std=gnu++14", "-std", "c++17", "-std=c++23",
                                  "-Xcompiler=-O2,-std=c++1z", "-DNOTE=-std=c++17", "c++17"},
                                 20) == Strings{"-std=c++20", "--std=gnu++20", "-std", "c++20",
                                                "-std=c++23", "-Xcompiler=-O2,-std=c++20",
                                                "-DNOTE=-std=c++17", "c++17"});
}

TEST_CASE("a list of headers is read as GCC and nvcc write it") {
    CHECK(read_depfile("a.o: a\\ b.cpp \\\n $$c.h \\#d.h\n", false) ==
          Strings{"a b.cpp", "$c.h", "#d.h"});
    CHECK(read_depfile("a.o : a.cu \\\n    $$c.h", true) == Strings{"a.cu", "$$c.h"});
}

}  // namespace
}  // namespace khub
