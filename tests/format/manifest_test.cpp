#include <doctest/doctest.h>

#include "base/json.hpp"
#include "base/toml.hpp"
#include "format/manifest.hpp"
#include "format/toml_editor.hpp"
#include "support/errors.hpp"

namespace khub {
namespace {

using Kind = FrameworkTable::Kind;

constexpr std::string_view everything = R"([general]
name = "fused-ops"
version = 2
edition = 5
license = "MIT"
upstream = "git@example.org:acme/ops.git"
source = "https://example.org/acme/fused-ops"
backends = ["cpu", "cuda", "rocm", "xpu", "tpu"]
python-depends = ["einops"]
kernel-depends = [{ repo-id = "acme/base", version = 1 }]

[general.hub]
repo-id = "acme/fused-ops"
branch = "next"

[general.cuda]
minver = "12.4"
maxver = "13.0"
python-depends = ["nvidia-cutlass-dsl"]
kernel-depends = [{ repo-id = "acme/mma", revision = "main" }]

[general.tpu]
python-depends = ["jax"]

[torch]
src = ["torch-ext/binding.cpp"]
include = ["."]
pyext = ["py", "json"]
minver = "2.9"
maxver = "2.13"
cxx-flags = ["-DNAME=\"a b\""]

[torch.stable-abi]
cuda = "2.10"

[kernel.gpu]
backend = "cuda"
depends = ["torch", "cutlass_3_9"]
cuda-capabilities = ["8.0", "9.0a"]
cuda-minver = "12.8"
cuda-flags = ["--use_fast_math"]
cxx-flags = ["-O2"]
include = ["gpu"]
src = ["gpu/ops.cu"]

[kernel."amd gpu"]
backend = "rocm"
depends = []
rocm-archs = ["gfx942"]
hip-flags = ["-DWAVE=64"]
src = ["gpu/ops.cu"]

[kernel.intel]
backend = "xpu"
depends = []
sycl-flags = ["-fsycl"]
src = ["xpu/ops.cpp"]
)";

constexpr std::string_view first_edition = R"(# Kept by hand.
[general]
name = "paged"

[torch]
src = ["binding.cpp"]  # The only binding.

[kernel.attention]
language = "cuda-hipify"  # Both vendors.
cuda-capabilities = ["8.0"]
rocm-archs = [
    "gfx90a",
]
depends = ["torch"]
src = [
    # The hot one.
    "attention.cu",
]
)";

constexpr std::string_view second_edition = R"([general]
name = "moe"
universal = true
cuda-minver = "12.8"
python-depends = ["einops"]

[torch]
pyext = ["py", "json"]
)";

const std::string general_3 = "[general]\nname = \"ab\"\nbackends = [\"cpu\"]\n";
const std::string general_4 = general_3 + "version = 1\nlicense = \"MIT\"\n";
const std::string general_5 = general_4 + "edition = 5\n";
const std::string general_6 = general_4 + "edition = 6\n";
const std::string cpu_kernel = "[torch]\n[kernel.k]\nbackend = \"cpu\"\ndepends = []\n";

Manifest read(std::string_view text) {
    return Manifest::parse(text, "build.toml");
}

std::optional<std::string> assigned(std::string_view text, const Value& wanted) {
    TomlEditor editor(text, "build.toml");
    return editor.assign(wanted) ? std::optional(editor.text()) : std::nullopt;
}

Manifest in_edition(std::string_view text, int edition) {
    Manifest manifest = read(text);
    manifest.edition = edition;
    manifest.version = manifest.major_version();
    manifest.license = manifest.license.value_or("MIT");
    return manifest;
}

}  // namespace

TEST_CASE("every key of edition 5 is read, and written back") {
    const Manifest manifest = read(everything);
    CHECK(manifest.repo->to_string() == "acme/fused-ops");
    CHECK(manifest.backend_table("cuda").toolkit.to_string() == "12.4 to 13.0");
    CHECK(manifest.framework.stable_abi_of("cuda") == Version{2, 10});
    CHECK_FALSE(manifest.framework.stable_abi_of("cpu"));
    REQUIRE(manifest.kernels.size() == 3);
    CHECK(manifest.kernels[0].archs == Strings{"8.0", "9.0a"});
    CHECK(manifest.kernels[0].toolkit_minver == Version{12, 8});
    CHECK(manifest.kernels[1].device_flags == Strings{"-DWAVE=64"});
    CHECK(write_toml(manifest.to_value()) == everything);
}

TEST_CASE("a manifest's edition follows from its shape") {
    const std::pair<std::string, int> cases[] = {
        {std::string(first_edition), 1},
        {"[general]\nname = \"ab\"\n[torch]\nuniversal = true\n", 1},
        {std::string(second_edition), 2},
        {"[general]\nname = \"ab\"\n" + cpu_kernel + "src = []\n", 2},
        {general_3 + "[torch]\n", 3},
        {general_4, 3},
        {general_4 + "upstream = \"ftp://example.org/a\"\n[torch]\n", 3},
        {general_4 + "[torch]\n", 4},
        {general_4 + "[torch-noarch]\n", 4},
        {general_5 + "[tvm-ffi]\nsrc = []\n", 5},
        {general_6 + "[tvm-ffi]\n", 6},
    };
    for (const auto& [text, edition] : cases) {
        INFO(std::string(text));
        CHECK(read(text).edition == edition);
    }
}

TEST_CASE("old editions come into the one model") {
    const Manifest hipified = read(first_edition);
    CHECK(hipified.backends == Strings{"cuda", "rocm"});
    REQUIRE(hipified.kernels.size() == 2);
    CHECK(hipified.kernels[0].archs == Strings{"8.0"});
    CHECK(hipified.kernels[1].name == "attention_rocm");
    CHECK(hipified.kernels[1].archs == Strings{"gfx90a"});

    const Manifest universal = read(second_edition);
    CHECK(universal.framework.kind == Kind::torch_noarch);
    CHECK(universal.framework.pyext == Strings{"py", "json"});
    CHECK(universal.backend_table("cuda").toolkit.min == Version{12, 8});
    CHECK(contains(universal.backends, "metal"));
    CHECK(read(general_3).framework.kind == Kind::torch_noarch);
}

TEST_CASE("both spellings of a pure kernel's archs are read, and the parser's is written") {
    const Manifest manifest = read(general_5 + "[torch-noarch]\ncuda-capabilities = [\"9.0\"]\n");
    CHECK(manifest == read(general_5 + "[torch-noarch]\ncuda_capabilities = [\"9.0\"]\n"));
    CHECK(manifest.to_value().at("torch-noarch").find("cuda_capabilities") != nullptr);
    CHECK(metadata_from_manifest(manifest, {}, "cuda").needs.archs == Strings{"9.0"});
}

TEST_CASE("a faulty manifest is refused with the place and the cause") {
    const std::pair<std::string, std::string> cases[] = {
        {general_3 + "licence = \"MIT\"\n", "build.toml:4:1: unknown key `licence`"},
        {"[generl]\nname = \"ab\"\n", "unknown key `generl`"},
        {general_4 + "edition = 7\n", "build.toml:6:11: edition 7 is newer"},
        {general_4 + "edition = 4\n", "must be 5 or later"},
        {general_4 + "kernel-depends = []\n[torch]\n", ":6:1: `kernel-depends` needs edition 5"},
        {general_3 + "universal = true\n", "`universal` exists only in edition 2"},
        {general_3 + "edition = 5\nversion = 1\n[torch]\n", "`license`"},
        {general_3 + "version = -1\n", "build.toml:4:11"},
        {general_3 + "version = 4294967297\n", "too large"},
        {general_5, "the framework's table is missing"},
        {general_5 + "[torch]\n[torch-noarch]\n", "one framework"},
        {general_5 + "[tvm-ffi]\n", "`src`"},
        {general_5 + "source = \"example.org\"\n[torch]\n", "not a git URL"},
        {general_5 + "[torch]\nminver = 2.10\n", ":8:10: `minver` must be a version in quotes"},
        {general_5 + "[torch]\nminver = \"2.10\"\nmaxver = \"2.9\"\n", "is below `minver`"},
        {general_4 + "[torch.stable-abi]\ncpu = \"2.10\"\n", "needs `edition = 5`"},
        {general_5 + "[general.hub]\nrepo-id = \"a/../b\"\n", "build.toml:8:11"},
        {general_5 + "[general.hub]\nbranch = \"a..b\"\n", "build.toml:8:10"},
        {general_5 + "kernel-depends = [{repo-id = \"a/b\", version = 1, revision = \"x\"}]\n",
         "build.toml:7:"},
        {"[general]\nname = \"../x\"\n", ":2:8: `../x` is not a kernel name"},
        {"[general]\nname = \"ab\"\nbackends = [\"cude\"]\n", ":3:13: unknown backend `cude`"},
        {general_5 + cpu_kernel + "src = [\"../a.cpp\"]\n", ":11:8: `../a.cpp` is not a path"},
        {general_5 + cpu_kernel + "src = [\"/a.cpp\"]\n", "`/a.cpp` is not a path"},
        {general_5 + cpu_kernel + "src = []\ninclude = [\"a/../..\"]\n", "is not a path"},
        {general_5 + cpu_kernel + "src = \"a.cpp\"\n", "build.toml:11:7"},
        {general_5 + cpu_kernel + "src = []\ncuda-flags = []\n", "not a key of a cpu kernel"},
        {general_6 + cpu_kernel + "src = []\n", "unknown key `backend`"},
    };
    for (const auto& example : cases) {
        const Error error = error_of([&] { read(example.first); });
        INFO(error.message());
        CHECK(error.code() == Errc::invalid_input);
        CHECK(contains(error.message(), example.second));
    }
    CHECK(contains(error_of([&] { read(cases[0].first); }).hint(), "did you mean `license`?"));
}

TEST_CASE("underscores in a name and an unknown dependency are only warnings") {
    Strings warnings;
    const Manifest manifest = Manifest::parse(
        "[general]\nname = \"a_b\"\n[torch]\n[kernel.k]\ndepends = [\"cutlass_9_9\"]\nsrc = []\n",
        "build.toml", &warnings);
    REQUIRE(warnings.size() == 2);
    CHECK(warnings[0].starts_with("build.toml:2:8: "));
    CHECK(warnings[1].starts_with("build.toml:5:12: unknown dependency `cutlass_9_9`"));
    CHECK(metadata_from_manifest(manifest, {}, "cuda").name == "a-b");
}

TEST_CASE("an edition refuses what it cannot say, and lists all of it") {
    const auto obstacles = [](std::string_view text, int edition) {
        return join(error_of([&] { (void)in_edition(text, edition).to_value(); }).notes(), "\n");
    };
    for (const char* key : {"general.kernel-depends", "general.cuda.kernel-depends", "general.tpu",
                            "torch.stable-abi"}) {
        CHECK(contains(obstacles(everything, 4), key));
    }
    CHECK(contains(obstacles(everything, 3), "`general.source` needs edition 4"));
    CHECK(contains(obstacles(everything, 3), "`torch.cxx-flags` needs edition 4"));
    CHECK(contains(obstacles(second_edition, 3), "`torch-noarch` needs edition 4"));
    CHECK(contains(obstacles(general_6 + "[tvm-ffi]\n[kernel.k]\nlanguage = \"rust-cpu\"\n"
                                         "src = []\ncargo-manifest = \"Cargo.toml\"\n",
                             5),
                   "the Rust kernel `k` needs edition 6"));
}

TEST_CASE("a migrated text says the same, and keeps its comments and line ends") {
    for (const std::string_view text : {first_edition, second_edition, everything}) {
        for (const int edition : {5, 6}) {
            for (const char* newline : {"\n", "\r\n"}) {
                const Manifest wanted = in_edition(text, edition);
                const auto edited = assigned(replace_all(text, "\n", newline), wanted.to_value());
                REQUIRE(edited);
                const Manifest again = read(*edited);
                CHECK(again == wanted);
                CHECK(replace_all(replace_all(*edited, "\r", ""), "\n", newline) == *edited);
            }
        }
    }
    const auto edited = assigned("\xEF\xBB\xBF" + std::string(first_edition),
                                 in_edition(first_edition, 5).to_value());
    REQUIRE(edited);
    for (const char* comment : {"# Kept by", "# The only", "# Both vendors.", "# The hot one."}) {
        CHECK(contains(*edited, comment));
    }
}

TEST_CASE("a manifest of dotted keys is migrated too") {
    const std::string text = "general.name = \"ab\"\ngeneral.backends = [\"cpu\"]\n";
    const Manifest wanted = in_edition(text, 5);
    const auto edited = assigned(text, wanted.to_value());
    CHECK(read(edited ? *edited : write_toml(wanted.to_value())) == wanted);
}

TEST_CASE("a build's metadata has the backend's dependencies and the package table") {
    const auto package = PackageTable::parse(R"toml([package]
requires = { type = "Kind", value = "cuda" }
operations.relu = "relu(Tensor! out, Tensor x) -> ()"
)toml",
                                             "khub.toml");
    const Manifest manifest = read(everything);
    const Value written =
        parse_json(metadata_from_manifest(manifest, package, "cuda").to_text(), "metadata.json");
    CHECK(written.at("python-depends").as_strings() == Strings{"einops", "nvidia-cutlass-dsl"});
    CHECK(written.at("kernel-depends").items().size() == 2);
    CHECK(written.at("source") == Value("https://example.org/acme/fused-ops"));
    CHECK(written.at("khub").at("requires").at("type") == Value("Kind"));
    CHECK(written.at("khub").at("operations").at("relu").as_string().starts_with("relu("));
    CHECK(metadata_from_manifest(manifest, {}, "cpu").needs.python_depends == Strings{"einops"});
    CHECK(contains(
        error_of([] { PackageTable::parse("[package]\nrequire = {}\n", "khub.toml"); }).hint(),
        "`requires`"));
}

}  // namespace khub
