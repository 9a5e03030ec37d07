#include "binary/elf_file.hpp"

#include <algorithm>

#include "binary/fixtures.hpp"
#include "binary/native_library.hpp"
#include "support/errors.hpp"

namespace khub {
namespace {

constexpr std::string_view provider_source = R"(
    int datum = 1;
    int old_call(void) { return 1; }
    int new_call(void) { return 2; }
    int first_form(void) { return 3; }
    __asm__(".symver first_form, retired@GLIBCXX_3.4.30");
    __attribute__((visibility("hidden"))) int secret(void) { return 4; }
)";
constexpr std::string_view provider_versions =
    "GLIBCXX_3.4.9 { old_call; datum; }; GLIBCXX_3.4.30 { new_call; };";
constexpr std::string_view user_source = R"(
    extern int datum;
    int old_call(void), new_call(void), plain(void);
    __attribute__((weak)) int optional(void);
    int run(void) { return datum + old_call() + new_call() + plain() + (optional ? 1 : 0); }
)";

struct Libraries {
    explicit Libraries(Strings flags = {}) {
        flags.push_back("-Wl,--version-script=" + dir.write("v.map", provider_versions).string());
        provider = compile_library(dir, "libprovider.so.1", provider_source, flags);
        flags.back() = provider;
        user = compile_library(dir, "user.so", user_source, flags);
    }

    TempDir dir;
    fs::path provider;
    fs::path user;
};

ElfImport import_of(const ElfFile& file, std::string_view name) {
    const auto imports = file.imports();
    const auto found = std::find_if(imports.begin(), imports.end(),
                                    [&](const ElfImport& symbol) { return symbol.name == name; });
    REQUIRE(found != imports.end());
    return *found;
}

TEST_CASE("symbols bind by the loader's rules through either hash table") {
    for (const std::string style : {"gnu", "sysv"}) {
        CAPTURE(style);
        const Libraries libraries({"-Wl,--hash-style=" + style});
        const ElfFile provider = ElfFile::open(libraries.provider);
        CHECK(provider.soname() == "libprovider.so.1");
        CHECK(provider.defines("new_call"));
        CHECK(provider.defines("new_call", "GLIBCXX_3.4.30"));
        CHECK_FALSE(provider.defines("new_call", "GLIBCXX_3.4.9"));
        CHECK(provider.defines("retired", "GLIBCXX_3.4.30"));
        CHECK_FALSE(provider.defines("retired"));
        CHECK_FALSE(provider.defines("secret"));
        CHECK_FALSE(provider.defines("new_cal"));

        const ElfFile user = ElfFile::open(libraries.user);
        CHECK(user.exports() == std::vector<std::string_view>{"run"});
        CHECK(user.defines("run", "ANY_1"));
        CHECK_FALSE(user.defines("plain"));
    }
}

TEST_CASE("an import says its version, its library and when it is bound") {
    const Libraries libraries({"-Wl,-z,lazy"});
    const ElfFile user = ElfFile::open(libraries.user);
    CHECK(contains(user.needed(), "libprovider.so.1"));
    CHECK(import_of(user, "new_call").version == "GLIBCXX_3.4.30");
    CHECK(import_of(user, "new_call").library == "libprovider.so.1");
    CHECK(import_of(user, "plain").version.empty());
    CHECK(import_of(user, "plain").use == ElfImport::Use::on_call);
    CHECK(import_of(user, "datum").use == ElfImport::Use::at_load);
    CHECK(import_of(user, "optional").weak);
    CHECK(user.floors().at("glibcxx") == Version{3, 4, 30});

    const Libraries eager({"-Wl,-z,now"});
    CHECK(import_of(ElfFile::open(eager.user), "plain").use == ElfImport::Use::at_load);
}

TEST_CASE("the imports of a library with no exports and no section table are all found") {
    const TempDir dir;
    std::string bytes = read_file(compile_library(
        dir, "quiet.so",
        "void a(void), b(void); __attribute__((constructor)) static void f(void) { a(); b(); }",
        {"-s", "-Wl,--hash-style=gnu"}));
    std::fill_n(bytes.begin() + 0x28, 8, '\0');
    const ElfFile file(bytes, "quiet.so");
    CHECK(file.sections().empty());
    CHECK(file.exports().empty());
    CHECK(import_of(file, "a").name == "a");
    CHECK(import_of(file, "b").name == "b");
}

TEST_CASE("rpath and runpath are told apart") {
    const TempDir dir;
    const ElfFile old_style = ElfFile::open(
        compile_library(dir, "a.so", "int a;", {"-Wl,--disable-new-dtags,-rpath,$ORIGIN:/opt"}));
    CHECK(old_style.rpath() == Strings{"$ORIGIN", "/opt"});
    CHECK(old_style.runpath().empty());
    const ElfFile new_style = ElfFile::open(
        compile_library(dir, "b.so", "int b;", {"-Wl,--enable-new-dtags,-rpath,/opt"}));
    CHECK(new_style.rpath().empty());
    CHECK(new_style.runpath() == Strings{"/opt"});
}

TEST_CASE("a program is no shared library") {
    CHECK_FALSE(ElfFile::open(executable_path()).is_shared_library());
    CHECK(ElfFile::open(Libraries().user).is_shared_library());
}

TEST_CASE("a damaged ELF file is refused by name, and never crashes") {
    const std::string bytes = read_file(
        Libraries({"-s", "-Wl,-z,noseparate-code,-z,norelro,-z,max-page-size=4096"}).user);
    check_mentions(error_of([&] { ElfFile(bytes.substr(0, 700), "cut.so"); }),
                   "`cut.so` is truncated or malformed");
    check_mentions(error_of([] { ElfFile("MZ", "x.dll"); }), "not an ELF file");
    std::string narrow = bytes;
    narrow[4] = 1;
    check_mentions(error_of([&] { ElfFile(narrow, "x.so"); }), "64-bit");

    CHECK(count_refused_damage(bytes, 1, [](std::string_view damaged) {
              if (const auto library = NativeLibrary::read(damaged, "x.so")) {
                  (void)library->elf->defines("run", "A_1");
              }
          }) > 100);
}

TEST_CASE("a library is known by its file name") {
    for (const char* name : {"_a.abi3.so", "lib/libx.so.1.2", "x.dylib"}) {
        CHECK(has_library_name(name));
    }
    for (const char* name : {"a.so.txt", "a.so/b.py", "a.sock", "1.2", ""}) {
        CHECK_FALSE(has_library_name(name));
    }
    CHECK(library_stem("a.b/_ops.abi3.so") == "_ops");
}

}  // namespace
}  // namespace khub
