#include <rapidcheck.h>

#include "format/spec.hpp"
#include "format/variant.hpp"
#include "support/errors.hpp"

namespace khub {
namespace {

TEST_CASE("a spec is read in each of its spellings") {
    CHECK(Spec::parse("flash-attn").versions.is_any());
    CHECK(Spec::parse("acme/gelu@2").versions.exact() == 2);
    CHECK(Spec::parse("gelu==2").versions.exact() == 2);
    CHECK(Spec::parse("gelu >= 2, <4").versions == Spec::parse("gelu@>=2,<4").versions);
    CHECK(Spec::parse("gelu@rev:refs/pr/1").revision == "refs/pr/1");
    for (const char* folder : {".", "./a@b", "../a", "/a"}) {
        CHECK(Spec::parse(folder).is_folder);
    }
}

TEST_CASE("a bad spec is refused with the right spelling") {
    for (const char* text : {"", "@1", "a/b/c", "a--b", "acme/..", "a@", "a@-1", "a@1.5", "a~=1",
                             "a@>=1,", "a@rev:", "a@rev:../x", "a@9999999999"}) {
        CAPTURE(text);
        CHECK(error_of([text] { Spec::parse(text); }).code() == Errc::invalid_input);
    }
    check_mentions(error_of([] { Spec::parse("gelu@v2"); }), "write `2`");
    check_mentions(error_of([] { Spec::parse("gelu@main"); }), "`@rev:main`");
}

TEST_CASE("a range allows what its comparisons say, and survives printing") {
    const VersionRange range = VersionRange::parse(">1,<=4,!=3");
    std::vector<int> allowed;
    for (int version = 0; version < 7; ++version) {
        if (range.allows(version)) {
            allowed.push_back(version);
        }
    }
    CHECK(allowed == std::vector{2, 4});
    CHECK(rc::check([] {
        const auto clause = [] {
            return *rc::gen::elementOf(Strings{"==", "!=", ">=", ">", "<=", "<"}) +
                   std::to_string(*rc::gen::inRange(0, 99));
        };
        const VersionRange any = VersionRange::parse(
            join(*rc::gen::nonEmpty(rc::gen::container<Strings>(rc::gen::exec(clause))), ","));
        RC_ASSERT(VersionRange::parse(any.to_string()) == any);
    }));
}

TEST_CASE("only `vN` is a version's branch") {
    CHECK(version_of_branch("v12") == 12);
    for (const char* branch : {"v", "v01", "v-1", "v1.0", "main", "V1"}) {
        CHECK_MESSAGE(!version_of_branch(branch), branch);
    }
}

TEST_CASE("packed versions in a variant's name are split as `kernels` splits them") {
    const VariantName name = VariantName::parse("torch210-cxx98-cu128-aarch64-linux").value();
    CHECK(name == VariantName{.framework_version = Version{2, 10},
                              .cxx11_abi = false,
                              .backend = "cuda",
                              .toolkit = Version{12, 8},
                              .machine = "aarch64",
                              .os = "linux"});
    CHECK(VariantName::parse("torch213-xpu20253-x86_64-linux")->toolkit == Version{2025, 3});
    CHECK(VariantName::parse("torch213-rocm714-x86_64-linux")->toolkit == Version{7, 14});
    CHECK(VariantName::parse("torch213-rocm100-x86_64-linux")->toolkit == Version{10, 0});
    CHECK(VariantName::parse("torch-npu")->backend == "cann");
}

TEST_CASE("a variant's name survives printing") {
    for (const char* text :
         {"torch213-cxx11-cu130-x86_64-linux", "torch210-metal-aarch64-darwin",
          "torch-stable-abi210-cu128-aarch64-linux", "tvm-ffi01-cpu-x86_64-linux", "torch-cuda",
          "torch-universal", "mlx-metal", "sdk", "sdk-cuda",
          "torch-2.13-cuda-13.0-cpython-3.12-abi3-x86_64-linux",
          "tvm-ffi-0.1-cpu-cpython-3.15-abi3t-x86_64-linux", "sdk-cpython-3.12-abi3-x86_64-linux",
          "torch213-acme21-x86_64-linux"}) {
        CHECK(VariantName::parse(text).value().to_string() == text);
    }
}

TEST_CASE("other folder names are no variants") {
    for (const char* text :
         {"", "torch", "torch2-cpu-x86_64-linux", "torch213-cu-x86_64-linux",
          "torch213-cpu12-x86_64-linux", "torch213-cpu-x86_64", "torch213-cpu-x86_64-linux-x",
          "tvm-ffi-cpu", "torch-2.13-cpu-x86_64-linux", "torch-..", "torchx-cpu", "jax-cpu",
          "torch-2.13-cpu-cpython-3.12-abi3t-x86_64-linux"}) {
        CHECK_MESSAGE(!VariantName::parse(text), text);
    }
}

}  // namespace
}  // namespace khub
