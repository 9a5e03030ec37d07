"""The shipped plugins' `install` call, through the C ABI, on libraries from real compilers."""

import ctypes
import json
import subprocess

import pytest

from support import binaries
from support.builds import MACHINE, write_files
from support.cli import BUILD

PLUGINS = BUILD / "lib" / "khub"
H100 = {"arch": "sm_90", "driver": "13.0"}


@pytest.fixture
def install(tmp_path):
    def call(backend, files, target=None, **build):
        folder = write_files(tmp_path / str(len(list(tmp_path.iterdir()))), files)
        plugin = ctypes.CDLL(str(PLUGINS / f"khub-backend-{backend}.so"))
        plugin.khub_backend_call.restype = ctypes.c_void_p
        request = {"build": build, "target": target or {}, "folder": str(folder)}
        text = plugin.khub_backend_call(b"install", json.dumps(request).encode())
        answer = json.loads(ctypes.string_at(text))
        plugin.khub_backend_free(ctypes.c_void_p(text))
        return answer

    return call


def needing(*sonames):
    return binaries.library(links=tuple(binaries.provider(name, "f") for name in sonames))


def refusals(answer):
    return {one["topic"]: one["text"] for one in answer["reasons"] if one["verdict"] == "no"}


def test_a_plugin_exports_the_c_abi_and_nothing_else():
    plugins = sorted(PLUGINS.glob("khub-backend-*.so"))
    assert len(plugins) == 6
    for plugin in plugins:
        command = ["nm", "-D", "--defined-only", plugin]
        exported = subprocess.check_output(command, text=True).split()[2::3]
        assert exported == [f"khub_backend_{name}" for name in ("abi_version", "call", "free")]


def test_a_build_named_for_one_cuda_major_may_not_need_another(install):
    files = {"_k.abi3.so": needing("libcudart.so.12", "libcufft.so.11", "libcuda.so.1")}
    assert refusals(install("cuda", files, toolkit="13.0")) == {
        "label": "the build is named for CUDA 13.0, but `_k.abi3.so` needs libcudart.so.12"
    }
    answer = install("cuda", files, toolkit="12.8")
    assert (answer["reasons"], answer["library"]) == ([], "_k.abi3.so")
    assert answer["needs_first"] == ["libcudart.so.12", "libcufft.so.11"]
    assert "libcuda.so.1" in answer["driver_libraries"]

    carried = {**files, "libcudart.so.12": binaries.provider("libcudart.so.12", "f")}
    assert install("cuda", carried, toolkit="13.0")["reasons"] == []


@pytest.mark.parametrize(
    "backend, soname, honest, false",
    [("rocm", "libamdhip64.so.6", "6.4", "7.2"), ("xpu", "libsycl.so.7", "2024.2", "2025.3")],
)
def test_other_runtimes_are_checked_against_the_name_too(install, backend, soname, honest, false):
    files = {"_k.so": needing(soname)}
    assert install(backend, files, toolkit=honest)["needs_first"] == [soname]
    assert refusals(install(backend, files, toolkit=honest)) == {}
    assert soname in refusals(install(backend, files, toolkit=false))["label"]


def test_the_real_archs_decide_when_the_metadata_has_none(install):
    files = {"_k.so": binaries.library(binaries.with_fatbin("zstd"))}
    answer = install("cuda", files, H100, toolkit="13.0")
    assert (answer["reasons"], answer["archs"]) == ([], ["8.0", "9.0a", "10.0f", "12.0+PTX"])
    t4 = {**H100, "arch": "sm_75"}
    assert list(refusals(install("cuda", files, t4, toolkit="13.0"))) == ["arch"]


def test_metadata_that_promises_an_arch_which_the_files_lack_is_a_false_label(install):
    files = {"_k.so": binaries.library(binaries.with_fatbin("lz4"))}
    answer = install("cuda", files, {**H100, "arch": "sm_75"}, toolkit="13.0", archs=["7.5", "8.0"])
    assert "the files hold 8.0, 9.0+PTX" in refusals(answer)["label"]


def test_the_files_can_need_a_newer_driver_than_the_name_does(install):
    zstd = {"_k.so": binaries.library(binaries.with_fatbin("zstd"))}
    answer = install("cuda", zstd, {**H100, "driver": "12.2"}, toolkit="12.8")
    assert "compressed device code needs a driver for CUDA 12.4" in refusals(answer)["driver"]
    assert install("cuda", zstd, {**H100, "driver": "12.4"}, toolkit="12.8")["reasons"] == []

    ptx_9 = {"_k.so": binaries.library(binaries.with_fatbin("lz4"))}
    answer = install("cuda", ptx_9, {"arch": "sm_100", "driver": "12.8"}, toolkit="12.8")
    assert "needs a driver for CUDA 13.0" in refusals(answer)["driver"]


def test_real_gfx_targets_are_judged(install):
    files = {"_k.so": binaries.hip_library(("--offload-arch=gfx90a", "--offload-arch=gfx942"))}
    assert install("rocm", files, {"arch": "gfx942"})["reasons"] == []
    assert "no code for gfx950" in refusals(install("rocm", files, {"arch": "gfx950"}))["arch"]


def test_floors_that_the_metadata_left_out_are_read_from_the_library(install):
    libc = binaries.provider("libc.so.6", "newer", version="GLIBC_2.32")
    code = binaries.library(binaries.calling("newer"), links=(libc,), flags=("-nostdlib",))
    refusal = {"glibc": "needs glibc 2.32, and the target has glibc 2.28"}
    assert refusals(install("cpu", {"_k.so": code}, {"glibc": "2.28"})) == refusal
    assert refusals(install("cuda", {"_k.so": code}, {"host": {"glibc": "2.28"}})) == refusal
    assert refusals(install("cpu", {"_k.so": code}, {"glibc": "2.32"})) == {}

    dylib = {"_k.so": binaries.macho_library(binaries.defining("run"), "15.0")}
    answer = install("metal", dylib, {"host": {"macos": "14.2"}}, machine="aarch64")
    assert refusals(answer) == {"macos": "needs macOS 15.0, and the target has macOS 14.2"}


def test_the_library_is_the_one_named_after_the_id_and_must_be_for_the_named_cpu(install):
    code = binaries.library()
    files = {"_a.so": code, "_k_1.so": code, "lib/libz.so.1": code, "notes.so": "text"}
    metadata = {"metadata.json": '{"id": "_k_1"}'}
    assert install("cpu", files | metadata, machine=MACHINE)["library"] == "_k_1.so"
    assert "library" not in install("cpu", {"__init__.py": ""}, compiled=False)
    assert f"is for {MACHINE}" in refusals(install("cpu", files, machine="riscv64"))["label"]


def test_a_truncated_library_proves_nothing(install):
    (reason,) = install("cuda", {"_k.so": binaries.library()[:100]}, H100)["reasons"]
    assert reason["verdict"] == "unproven" and "_k.so" in reason["text"]
