#include "binary/macho_file.hpp"

#include <endian.h>

#include "binary/fixtures.hpp"
#include "binary/native_library.hpp"
#include "support/errors.hpp"

namespace khub {
namespace {

fs::path compile_macho(const TempDir& dir, const std::string& name, const std::string& cpu,
                       const std::string& macos, const Strings& libraries = {}) {
    const fs::path source = dir.write("k.c", R"(
        int PyModule_Create2(void);
        const char* schema(void) { PyModule_Create2(); return "relu(Tensor x) -> Tensor"; })");
    const fs::path object = dir.path() / "k.o";
    const fs::path output = dir.path() / name;
    run_tool({"clang-19", "-target", cpu + "-apple-macos" + macos, "-c", source, "-o", object});
    Strings link{"ld64.lld-19",
                 "-dylib",
                 "-arch",
                 cpu,
                 "-platform_version",
                 "macos",
                 macos,
                 macos,
                 "-undefined",
                 "dynamic_lookup",
                 "-install_name",
                 "@rpath/" + name,
                 object,
                 "-o",
                 output};
    link.insert(link.end(), libraries.begin(), libraries.end());
    run_tool(link);
    return output;
}

std::string big_endian(std::initializer_list<std::size_t> numbers) {
    std::string bytes;
    for (const std::size_t number : numbers) {
        const std::uint32_t word = htobe32(static_cast<std::uint32_t>(number));
        bytes.append(reinterpret_cast<const char*>(&word), sizeof word);
    }
    return bytes;
}

TEST_CASE("a Mach-O library says its machine, needs, floor, symbols and operations") {
    const TempDir dir;
    const fs::path c10 = compile_macho(dir, "libc10.dylib", "arm64", "14.0");
    const std::string bytes = read_file(compile_macho(dir, "k.dylib", "arm64", "15.2", {c10}));
    const NativeLibrary library = NativeLibrary::read(bytes, "k.dylib").value();
    CHECK(library.os == "darwin");
    CHECK(library.machines == Strings{"aarch64"});
    CHECK(library.is_shared_library);
    CHECK(library.needed == Strings{"@rpath/libc10.dylib"});
    CHECK(library.floors.at("macos").to_string() == "15.2");
    CHECK(library.exports == std::vector<std::string_view>{"schema"});
    CHECK(library.imports.front() == "PyModule_Create2");
    CHECK(find_operations(library) == FoundOperations{{"relu", {"relu(Tensor x) -> Tensor"}}});

    SUBCASE("of a universal file, the arm64 part counts") {
        const std::string intel = read_file(compile_macho(dir, "intel.dylib", "x86_64", "11.0"));
        const std::string universal =
            big_endian({0xcafebabe, 2, 0x01000007, 3, 48, intel.size(), 0, 0x0100000c, 0,
                        48 + intel.size(), bytes.size(), 0}) +
            intel + bytes;
        const MachOFile file(universal, "both.dylib");
        CHECK(file.machines() == Strings{"x86_64", "aarch64"});
        CHECK(file.minimum_macos() == Version{15, 2});
        CHECK_FALSE(MachOFile::is_macho(big_endian({0xcafebabe, 61})));
    }
    SUBCASE("a damaged one is refused, and never crashes") {
        check_mentions(error_of([&] { MachOFile(bytes.substr(0, bytes.size() - 1), "cut.dylib"); }),
                       "`cut.dylib` is truncated or malformed");
        CHECK(count_refused_damage(bytes, 5, [](std::string_view damaged) {
                  (void)NativeLibrary::read(damaged, "x");
              }) > 10);
    }
}

}  // namespace
}  // namespace khub
