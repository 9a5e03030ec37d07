"""What the tarball carries never meets a driver's or a program's own libraries."""

import subprocess

import pytest

from support.builds import write_files
from support.ffi import RUNTIME, kernel_files
from support.hardware import DRIVERS
from support.packages import unpack

pytestmark = [pytest.mark.full, pytest.mark.timeout(7200)]

LIBRARIES = ["-Wl,--no-as-needed", "-lcrypto", "-lz", "-lzstd", "-llz4", "-lstdc++", "-lgcc_s"]
# Prints, for one function of each library, the file whose copy the caller gets.
WHO_DEFINES = """#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <stdio.h>
static void say_who_defines(FILE* out) {
    const char* names[] = {"EVP_sha256", "inflate", "ZSTD_decompress", "LZ4_decompress_safe",
                           "__cxa_throw", "_Unwind_RaiseException"};
    for (int at = 0; at < 6; ++at) {
        Dl_info found;
        dladdr(dlsym(RTLD_DEFAULT, names[at]), &found);
        fprintf(out, "%s\\n", found.dli_fname);
    }
    fflush(out);
}
"""
HOST = """
#include <khub/khub.h>
#include <openssl/evp.h>
#include <stdexcept>
#include <string>
#include <thread>

int main() {
    unsigned char digest[32];
    for (const char* spec : {"acme/probe", "acme/absent", "acme/probe"}) {
        std::thread([&] {
            khub_kernel* kernel = nullptr;
            try {
                if (khub_kernel_open(spec, nullptr, &kernel) != KHUB_OK) {
                    throw std::runtime_error(khub_last_error());
                }
                fprintf(stderr, "opened %s\\n", khub_kernel_variant(kernel));
            } catch (const std::runtime_error& error) {
                fprintf(stderr, "caught %s\\n", error.what());
            }
        }).join();
        EVP_Digest("abc", 3, digest, nullptr, EVP_sha256(), nullptr);
    }
    say_who_defines(stdout);
    return digest[0] == 0xba && digest[31] == 0xad ? 0 : 1;
}
"""


@pytest.fixture
def prefix(dist, tmp_path):
    return unpack(dist, tmp_path / "khub")


def assert_all_are_the_systems(files):
    names = [file.rpartition("/")[2].partition(".")[0] for file in files]
    assert names == ["libcrypto", "libz", "libzstd", "liblz4", "libstdc++", "libgcc_s"]
    assert all(file.startswith(("/lib", "/usr/lib")) for file in files), files


def test_a_driver_gets_the_systems_libraries(khub, hardware, prefix, tmp_path):
    env, log = hardware.nvidia(["9.0"]), tmp_path / "definers"
    at_load = f"""__attribute__((constructor)) static void start(void) {{
        say_who_defines(fopen("{log}", "w"));
    }}"""
    source = WHO_DEFINES + at_load + (DRIVERS / "libcuda.c").read_text()
    driver = hardware.path(env, "lib/libcuda.so.1")
    khub.run("cc", "-shared", "-fPIC", "-xc", "-", *LIBRARIES, "-o", driver, stdin=source)
    answer = khub.run(prefix / "bin/khub", "target", "probe", "--json", env=env).json
    assert answer["targets"][0]["arch"] == "sm_90"
    assert_all_are_the_systems(log.read_text().split())


@pytest.mark.parametrize("libkhub_is_first", [True, False])
def test_libkhub_works_beside_a_programs_own_libraries(khub, plain_hub, prefix, libkhub_is_first):
    plain_hub.add("acme/probe", kernel_files())
    khub.use_hub(plain_hub.url).env.update(KHUB_TVM_FFI=RUNTIME, KHUB_TARGET="cpu,tvm_ffi=0.1")
    khub.run(prefix / "bin/khub", "install", "acme/probe", "--no-link")

    write_files(khub.cwd, {"host.cpp": WHO_DEFINES + HOST})
    libkhub = [f"-L{prefix}/lib", "-lkhub", f"-Wl,-rpath,{prefix}/lib"]
    order = [*libkhub, *LIBRARIES] if libkhub_is_first else [*LIBRARIES, *libkhub]
    subprocess.run(["c++", f"-I{prefix}/include", "host.cpp", *order], cwd=khub.cwd, check=True)
    result = khub.run("./a.out")
    assert result.err.count("opened tvm-ffi01-cpu") == 2 and result.err.count("caught ") == 1
    assert_all_are_the_systems(result.out.split())
