import shutil

import pytest

from support import binaries
from support.binaries import calling, defining, library, provider, with_fatbin
from support.builds import MACHINE, build_files, release_files, write_files

CUDA = f"torch213-cxx11-cu130-{MACHINE}-linux"
CPU = f"torch213-cxx11-cpu-{MACHINE}-linux"
SCHEMA = "twice(Tensor! out, Tensor input) -> ()"


def inspect(khub, content, **options):
    write_files(khub.cwd, {"k.so": content})
    return khub.json("inspect", "k.so", **options)


def cuda_library():
    links = (
        provider("libcudart.so.13", "cudaLaunchKernel"),
        provider("libstdc++.so.6", "newer", version="GLIBCXX_3.4.30"),
    )
    source = with_fatbin("zstd") + calling("cudaLaunchKernel", "newer", "gettid")
    source += defining("__tvm_ffi_add_one") + f'const char* schema = "{SCHEMA}";'
    return library(source, links=links)


def test_a_cuda_library_shows_its_archs_needs_floors_and_operations(khub):
    found = inspect(khub, cuda_library())
    assert found["archs"] == ["8.0", "9.0a", "10.0f", "12.0+PTX"]
    assert found["needs"] == ["libcudart.so.13", "libstdc++.so.6", "libc.so.6"]
    assert found["glibc"] == "2.30"
    assert found["floors"] == {"glibc": "2.30", "glibcxx": "3.4.30", "ptx": "9.0"}
    assert found["operations"] == ["add_one", "twice"]
    assert found["schemas"] == {"twice": [SCHEMA]}
    assert khub("inspect", "k.so").out.splitlines() == [
        f"k.so ({MACHINE} linux)",
        "  archs        8.0, 9.0a, 10.0f, 12.0+PTX",
        "  device code  sass 8.0, 9.0a, 10.0f, 12.0",
        "               ptx 12.0 (version 9.0)",
        "  needs        libcudart.so.13, libstdc++.so.6, libc.so.6",
        "  floors       glibc 2.30, glibcxx 3.4.30, ptx 9.0, driver 12.4",
        "  operations   add_one",
        f"               {SCHEMA}",
    ]


@pytest.mark.full
@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
@pytest.mark.parametrize(
    "flags, archs",
    [
        (["-gencode", "arch=compute_86,code=sm_86"], ["8.6"]),
        (["-gencode", "arch=compute_75,code=sm_75", "-G"], ["7.5"]),
        (["-arch=sm_90a", "-lineinfo"], ["9.0+PTX", "9.0a+PTX"]),
        (["-gencode", "arch=compute_80,code=sm_80", "-rdc=true"], ["8.0"]),
    ],
)
def test_what_this_nvcc_makes_is_read(khub, flags, archs):
    source = binaries.DEVICE_CODE / "twice.cu"
    khub.run("nvcc", "-shared", "-Xcompiler", "-fPIC", *flags, source, "-o", "k.so")
    assert khub.json("inspect", "k.so")["archs"] == archs


def test_a_hip_library_shows_the_targets_of_plain_and_compressed_bundles(khub):
    content = binaries.hip_library(
        ("--offload-arch=gfx942:xnack-", "--offload-arch=gfx11-generic", "--offload-compress"),
        ("--offload-arch=gfx90a",),
    )
    found = inspect(khub, content)
    assert found["archs"] == ["gfx11-generic", "gfx90a", "gfx942:xnack-"]
    kinds = [code["kind"] for code in found["libraries"][0]["code"]]
    assert kinds == ["generic", "native", "native"]


def test_device_code_that_was_moved_out_is_said_to_be_unreadable(khub):
    found = inspect(khub, library('__attribute__((section(".rocm_kpack_ref"))) int mark = 1;'))
    assert ".kpack" in found["libraries"][0]["unreadable"]


def test_libraries_for_other_machines_are_read(khub):
    found = inspect(khub, binaries.macho_library(defining("__tvm_ffi_relu"), "15.2"))
    assert (found["floors"], found["glibc"]) == ({"macos": "15.2"}, None)
    assert found["operations"] == ["relu"]
    found = inspect(khub, binaries.foreign_library("aarch64"))
    assert found["libraries"][0]["machines"] == ["aarch64"]


@pytest.mark.parametrize(
    "damage, cause",
    [
        (lambda good: good[: len(good) // 2], "truncated or malformed"),
        (lambda good: good[:-1], "the section table lies out of bounds"),
        (lambda good: good.replace(b"\x50\xed\x55\xba", b"junk"), "no fat binary"),
        (lambda good: b"", "neither an ELF nor"),
        (lambda good: b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_a_damaged_library_is_a_clear_error(khub, damage, cause):
    write_files(khub.cwd, {"k.so": damage(cuda_library())})
    result = khub("inspect", "k.so", status=2)
    assert "k.so" in result.err and cause in result.err


def test_a_mistyped_library_is_not_looked_for_on_the_hub(khub):
    assert "No such file" in khub("inspect", "absent.so", status=2).err


def test_a_folder_shows_its_libraries_together(khub):
    helper = library(with_fatbin("lz4") + defining("helper"), soname="libhelper.so")
    files = {"_k.so": library(with_fatbin("zstd"), links=(helper,)), "lib/libhelper.so": helper}
    write_files(khub.cwd / "build" / CUDA, build_files("twice", CUDA, files=files))
    found = khub.json("inspect", f"build/{CUDA}")
    assert sorted(found["archs"]) == ["10.0f", "12.0+PTX", "8.0", "9.0+PTX", "9.0a"]
    assert found["needs"] == ["libc.so.6"]
    assert [each["file"] for each in found["libraries"]] == ["_k.so", "lib/libhelper.so"]

    write_files(khub.cwd / "build" / "torch-cpu", build_files("twice", "torch-cpu"))
    assert CUDA in khub("inspect", ".", status=2).err
    assert "No compiled code" in khub("inspect", ".", "--variant", "torch-cpu").out


def test_a_spec_shows_the_build_for_the_target_and_stores_nothing(khub, plain_hub):
    files = release_files("twice", [CUDA], files={"_k.so": cuda_library()})
    files |= release_files("twice", [CPU], files={"_k.so": library(defining("__tvm_ffi_on_cpu"))})
    commit = plain_hub.add("acme/twice", files)
    khub.use_hub(plain_hub.url)

    found = khub.json("inspect", "acme/twice@1", "--target", "cpu,torch=2.13")
    assert (found["kernel"], found["commit"], found["variant"]) == ("acme/twice", commit, CPU)
    assert found["operations"] == ["on_cpu"]
    assert "9.0a" in khub.json("inspect", "acme/twice", "--variant", CUDA)["archs"]
    assert "--variant" in khub("inspect", "acme/twice", "--target", "cpu,torch=2.9", status=3).err
    assert not list(khub.cache.glob("*/snapshots/*/build/*"))
