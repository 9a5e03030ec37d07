#include "environment/frameworks.hpp"

#include "environment/fixtures.hpp"
#include "support/errors.hpp"

namespace khub {

TEST_CASE("Torch's backend comes from its fields, never from the version's suffix") {
    struct Case {
        const char* version;
        const char* fields;
        const char* expected;
    };
    for (const Case& each : std::initializer_list<Case>{
             {"2.13.0", "cuda: Optional[str] = '12.9'", "2.13 cuda 12.9"},
             {"2.13.0.post100", "hip: Optional[str] = '6.4.50101-9a6572ae7'", "2.13 rocm 6.4"},
             {"2.9.1+cu128", "cuda: Optional[str] = None", "2.9 cpu"},
             {"2.1.2+cu118", "cuda = '11.8'\r\nhip = None", "2.1 cuda 11.8"},
             {"2.13.0+rocm10.0.0", "hip = '7.15.26333'\nrocm = '10.0.0'", "2.13 rocm 10.0"},
             {"2.8.0+rocm7.0.2.lw.git245bf6ed", "hip = \"7.0.1\"", "2.8 rocm 7.0"},
             {"2.9.1+xpu", "cuda = None\nxpu: Optional[str] = '20250303'", "2.9 xpu 2025.3"},
             {"2.9.1+cpu", "xpu = ''\ncuda_arch = '9.0'", "2.9 cpu"},
             {"2.9.0a0+145a3a7bda.nv25.10", "cuda = '13.0'", "2.9 cuda 13.0 prerelease"},
             {"2.10.0.dev20250924", "", "2.10 cpu prerelease"},
             {"2.11.0rc1", "", "2.11 cpu prerelease"}}) {
        const TempDir dir;
        dir.write("version.py", fmt::format("__all__ = ['__version__', 'cuda', 'hip']\n"
                                            "__version__ = '{}'\ndebug = False\n{}\n",
                                            each.version, each.fields));
        const InstalledTorch torch = read_torch(dir.path());
        CHECK(torch.full_version == each.version);
        CHECK(torch.version.to_string() + " " + torch.backend +
                  (torch.toolkit ? " " + torch.toolkit->to_string() : "") +
                  (torch.prerelease ? " prerelease" : "") ==
              each.expected);
    }
}

TEST_CASE("a Torch without a readable version is an error that names it") {
    const TempDir dir;
    check_mentions(error_of([&] { read_torch(dir.path()); }), dir.path().string());
    dir.write("version.py", "__version__ = 'Unknown'\n");
    check_mentions(error_of([&] { read_torch(dir.path()); }), "`Unknown`");
}

TEST_CASE("Torch's C++ ABI comes from libc10.so, never from the version") {
    const TempDir dir;
    dir.write("version.py", "__version__ = '2.6.0+cu124'\n");
    CHECK_FALSE(read_torch_cxx11_abi(dir.path()).has_value());

    const fs::path source = dir.write("lib/c10.cpp", R"(
namespace std { inline namespace ABI { struct string; } }
namespace c10 { void torchCheckFail(const std::string&) {} })");
    for (const bool cxx11 : {false, true}) {
        ProcessOptions options;
        options.arguments = {"c++",
                             "-shared",
                             "-nostdlib",
                             cxx11 ? "-DABI=__cxx11" : "-DABI=old",
                             source,
                             "-o",
                             dir.path() / "lib/libc10.so"};
        REQUIRE(run_process(options).succeeded());
        CHECK(read_torch_cxx11_abi(dir.path()) == cxx11);
    }
}

}  // namespace khub
