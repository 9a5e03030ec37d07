"""The CUDA plugin's `toolchain` call, for toolkits that are not this machine's."""

import ctypes
import json
import shutil

import pytest

from support.cli import BUILD

# It answers nvcc's three questions, and compiles nothing.
NVCC = """#!/bin/sh
case $1 in
--version) echo "Cuda compilation tools, release {version}, V{version}.1" ;;
--list-gpu-code) printf 'sm_%s\\n' {known} ;;
--dryrun) echo "#$ _HERE_={folder}" >&2 ;;
esac
"""
KNOWN = {
    "12.6": "70 72 75 80 86 87 89 90",
    "12.8": "70 72 75 80 86 87 89 90 100 101 120",
    "13.0": "75 80 86 87 88 89 90 100 103 110 120 121",
}


def add_nvcc(home, version):
    folder = home / "bin"
    folder.mkdir(parents=True)
    (folder / "nvcc").write_text(NVCC.format(version=version, known=KNOWN[version], folder=folder))
    (folder / "nvcc").chmod(0o755)


@pytest.fixture
def ask(tmp_path, monkeypatch):
    for name in ("CUDACXX", "CUDA_HOME", "CUDA_PATH", "CUDAHOSTCXX"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("CXX", shutil.which("c++"))
    monkeypatch.setenv("PATH", str(tmp_path / "cuda/bin"))
    plugin = ctypes.CDLL(str(BUILD / "lib/khub/khub-backend-cuda.so"))
    plugin.khub_backend_call.restype = ctypes.c_char_p
    torch = tmp_path / "site/torch"

    def call(**members):
        request = {
            "framework": {"name": "torch", "folder": str(torch), "headers": str(torch / "include")},
            "python": {"prefix": str(tmp_path), "site_folders": [str(torch.parent)]},
            "cxx_standard": 17,
            **members,
        }
        return json.loads(plugin.khub_backend_call(b"toolchain", json.dumps(request).encode()))

    return call


@pytest.mark.parametrize(
    ("version", "allowed", "devices", "archs", "fits"),
    [
        ("12.6", None, "", "7.0 7.2 7.5 8.0 8.6 8.7 8.9 9.0+PTX", True),
        ("13.0", None, "", "7.5 8.0 8.6 8.7 8.9 9.0 10.0 11.0 12.0 12.1+PTX", True),
        ("13.0", "7.0 8.0 10.1 11.8 12.0a", "", "8.0 12.0a", True),
        ("12.8", "9.0 9.0a 10.0", "sm_90", "9.0a", True),
        ("13.0", "8.0 8.6 9.0", "sm_89 sm_80", "8.0 8.6", True),
        ("13.0", "10.0f 10.0a", "sm_103", "10.0f", True),
        ("13.0", "8.0+PTX", "sm_120", "8.0+PTX", True),
        ("13.0", None, "sm_103", "10.3", True),
        ("12.6", None, "sm_120", "9.0+PTX", True),
        ("13.0", "9.0a 10.0a", "sm_80", "9.0a", False),
        ("12.6", "10.0a", "", "", False),
    ],
)
def test_a_table_gets_the_archs_that_it_and_the_compiler_allow(
    ask, tmp_path, version, allowed, devices, archs, fits
):
    add_nvcc(tmp_path / "cuda", version)
    targets = [{"arch": arch} for arch in devices.split()]
    (kernel,) = ask(kernels=[{"archs": allowed and allowed.split()}], targets=targets)["kernels"]
    assert (kernel["archs"], kernel["fits"]) == (archs.split(), fits)


def test_the_toolkit_that_pip_installed_beside_torch_is_preferred(ask, tmp_path):
    add_nvcc(tmp_path / "cuda", "12.6")
    wheel = tmp_path / "site/nvidia/cu13"
    add_nvcc(wheel, "13.0")
    for path in ("include/cublas_v2.h", "lib/libcudart.so.13", "../../torch/lib/libc10_cuda.so"):
        (wheel / path).parent.mkdir(parents=True)
        (wheel / path).touch()
    answer = ask(toolkit="13.0")
    assert answer["languages"][0]["command"][0] == str(wheel / "bin/nvcc")
    assert answer["includes"] == [str(wheel / "include")]
    assert set(answer["link_flags"]) == {f"-L{wheel}/lib", "-lc10_cuda", "-l:libcudart.so.13"}


def test_a_misspelt_capability_is_refused(ask, tmp_path):
    add_nvcc(tmp_path / "cuda", "13.0")
    assert "`hopper` is not a CUDA" in ask(kernels=[{"archs": ["hopper"]}])["error"]["message"]
