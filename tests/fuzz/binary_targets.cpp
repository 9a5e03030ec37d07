#include <zstd.h>

#include "base/atomic_file.hpp"
#include "base/error.hpp"
#include "base/process.hpp"
#include "binary/abi_policy.hpp"
#include "binary/link_faults.hpp"
#include "binary/loader_model.hpp"
#include "binary/native_library.hpp"
#include "cuda/fatbin.hpp"
#include "fuzz_target.hpp"
#include "rocm/offload_bundle.hpp"
#include "store/bundle.hpp"

namespace khub {
namespace {

constexpr std::string_view library_source = R"source(
    int getpid(void);
    const char* __tvm_ffi_run(void) { getpid(); return "run(Tensor! out, int n=1) -> ()"; }
)source";

void read_library(std::string_view input) {
    const auto library = NativeLibrary::read(input, "input");
    if (!library) {
        throw Error(Errc::invalid_input, "not a library");
    }
    find_operations(*library);
    find_cxx98_abi_symbol(*library);
    if (library->elf) {
        check_manylinux(*library->elf);
        (void)library->elf->x86_level();
        (void)library->elf->page_limits();
        (void)library->elf->needs_executable_stack();
        (void)library->elf->static_tls_bytes();
        for (const std::string_view name : library->exports) {
            (void)library->elf->defines(name, "GLIBC_2.2.5");
        }
    }
}

Strings elf_seeds() {
    const std::string command = R"(cc -shared -fPIC -s "$SOURCE" -o "$OUT" )"
                                "-Wl,-z,noseparate-code,-z,norelro,-soname,k.so,--default-symver";
    return {made_by(command + ",--hash-style=gnu,-rpath,lib"),
            made_by(command + ",--hash-style=sysv")};
}

Strings macho_seeds() {
    const std::string command =
        R"(clang-19 -target arm64-apple-macos15.0 -c "$SOURCE" -o "$OUT.o" && )"
        "ld64.lld-19 -dylib -arch arm64 -platform_version macos 15.0 15.0 "
        R"(-undefined dynamic_lookup -rpath @loader_path "$OUT.o" -o "$OUT")";
    return {
        made_by(command),
        made_by(command + R"( && llvm-lipo-19 -create -segalign arm64 8 "$OUT" -output "$OUT")")};
}

Strings fatbin_seeds() {
    return {read_file("tests/device_code/data/lz4.fatbin"),
            read_file("tests/device_code/data/zstd.fatbin")};
}

Strings offload_seeds() {
    const std::string command =
        "clang-19 -x hip -nogpuinc -nogpulib --offload-arch=gfx90a "
        R"(--cuda-device-only -c tests/device_code/data/twice.hip -o "$OUT")";
    return {made_by(command), made_by(command + " --offload-compress")};
}

void read_symbol(std::string_view input) {
    demangle(input);
    is_torch_cxx_symbol(input);
}

// The input is the tar file, since nearly every change to a compressed one only breaks the stream.
void read_bundle(std::string_view input) {
    static const TempDir dir;
    std::string packed(ZSTD_compressBound(input.size()), '\0');
    packed.resize(ZSTD_compress(packed.data(), packed.size(), input.data(), input.size(), 1));
    const UnpackedBundle bundle(dir.write("bundle.tar.zst", packed), dir.path());
    for (const BundledBuild& build : bundle.contents().builds) {
        (void)bundle.release_of(build);
        for (const BundledFile& file : build.files) {
            require_property(is_file(bundle.path_of(file)), "every declared file is unpacked");
        }
    }
}

Strings bundle_seeds() {
    return {made_by(R"(cd tests/golden/bundle && tar -b 1 --format=ustar -cf "$OUT" )"
                    "bundle.json khub.lock advisories/*/* blobs/*")};
}

}  // namespace

std::string made_by(const std::string& command) {
    const TempDir dir;
    const ProcessResult result = run_process(
        {.arguments = {"sh", "-c", command},
         .variables = {{"SOURCE", dir.write("k.c", library_source)}, {"OUT", dir.path() / "out"}}});
    require_property(result.succeeded(), result.err.c_str());
    return read_file(dir.path() / "out");
}

std::vector<FuzzTarget> binary_fuzz_targets() {
    return {
        {"elf", read_library, elf_seeds},
        {"macho", read_library, macho_seeds},
        {"cuda-fatbin", [](auto input) { (void)plugin::Fatbin::read({input, "input"}).archs(); },
         fatbin_seeds},
        {"hip-fatbin", [](auto input) { plugin::read_offload_targets({input, "input"}); },
         offload_seeds},
        {"symbol", read_symbol,
         [] { return Strings{"_ZN3c106detail14torchCheckFailEPKcS2_jRKSs"}; }},
        {"library-cache", [](auto input) { find_in_library_cache(input, "libc.so.6"); },
         [] { return Strings{read_file("/etc/ld.so.cache")}; }},
        {"bundle", read_bundle, bundle_seeds},
    };
}

}  // namespace khub
