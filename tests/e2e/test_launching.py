"""What a kernel needs to launch: code in each source file, and Torch and Triton for its GPU."""

import os
import shutil
from pathlib import Path

import pytest

from support.binaries import hip_library, library
from support.builds import MACHINE, write_files
from support.caches import stamps
from support.plain_hub import PlainHub
from support.trials import OPEN_LIBRARY, fatbin_source, verdict_of
from support.user import cuda

TRITON_KERNEL = {"__init__.py": "import triton\n@triton.jit\ndef scale(x): pass\n"}


@pytest.fixture
def user(user):
    user.has_cuda_torch("13.0")
    return user


def on(user, capability, driver="13.0", **options):
    target = f"cuda,arch=sm_{capability},driver={driver}"
    return verdict_of(user, "--target", target, **options)


@pytest.mark.parametrize(
    "source_files, capability, verdict, cause",
    [
        (("80 90", "80"), 90, "unproven", "they have code only for 8.0, not for sm_90"),
        (("80 90 100", "80 100"), 90, "unproven", "only for 8.0, 10.0"),
        (("80 120", "80 ptx80/9.2"), 120, "unproven", "needs a driver for CUDA 13.2"),
        (("90", "ptx90/9.1"), 90, "unproven", "needs a driver for CUDA 13.1"),
        (("ptx90/9.1",), 90, "no", "needs a driver for CUDA 13.1"),
        (("80 ptx80/9.4",), 120, "no", "needs a driver for CUDA 13.4"),
        (("80 ptx80/10.0",), 120, "no", "needs a driver for CUDA 14.0"),
        (("80 90", "80"), 86, "yes", ""),
        (("80 90", "90"), 80, "yes", ""),
        (("80 100", "90a"), 100, "yes", ""),
        (("90 ptx90/9.4", "80 ptx80/9.0"), 90, "yes", ""),
    ],
)
def test_each_source_file_needs_code_for_the_gpu(user, source_files, capability, verdict, cause):
    files = {"__init__.py": OPEN_LIBRARY, "_k.so": library(fatbin_source(*source_files))}
    user.offer("acme/kernel", [cuda("130")], files=files)
    # The second answer comes from what was kept.
    for _ in range(2):
        found, said = on(user, capability)
        assert found == verdict and cause in said


def test_a_link_that_was_made_for_one_gpu_does_not_answer_for_another(user):
    files = {"_k.so": library(fatbin_source("80 90", "80"))}
    user.offer("acme/kernel", {cuda("130"): ["8.0", "9.0"]}, files=files)
    assert [on(user, gpu)[0] for gpu in (80, 90, 80)] == ["yes", "unproven", "yes"]


@pytest.mark.parametrize("guard, verdict", [("", "unproven"), ("def later(): ", "yes")])
def test_a_library_for_older_gpus_counts_only_if_it_is_imported(user, guard, verdict):
    second = guard + OPEN_LIBRARY.splitlines()[1].replace("_k", "_old")
    files = {
        "__init__.py": OPEN_LIBRARY + second,
        "_k.so": library(fatbin_source("90")),
        "_old.so": library(fatbin_source("80")),
    }
    user.offer("acme/kernel", [cuda("130")], files=files)
    assert on(user, 90)[0] == verdict


def test_each_hip_source_file_needs_code_for_the_gpu(user):
    old, new = "--offload-arch=gfx90a", "--offload-arch=gfx942"
    files = {"_k.so": hip_library((old, new), (old,))}
    user.offer("acme/kernel", [f"torch213-cxx11-rocm71-{MACHINE}-linux"], files=files)
    target = "rocm,rocm=7.1,torch=2.13,arch="
    assert verdict_of(user, "--target", target + "gfx90a")[0] == "yes"
    verdict, said = verdict_of(user, "--target", target + "gfx942")
    assert verdict == "unproven" and "only for gfx90a, not for gfx942" in said


def test_torch_needs_code_for_the_gpu_too(user, hardware):
    # Most of its source files decide, and not the one that has more.
    code = library(fatbin_source("75 80", "75 80", "75 80 90a"))
    write_files(user.venv.site, {"torch/lib/libtorch_cuda.so": code})
    user.offer("acme/kernel", ["torch-cuda"])
    assert on(user, 86)[0] == "yes"
    for gpu in (61, 90):
        verdict, said = on(user, gpu)
        assert verdict == "unproven" and f"Torch 2.13.0 has no code for sm_{gpu}" in said
    said = user.khub("doctor", env=hardware.nvidia(["9.0"]), status=1).out
    assert "has no code for sm_90, only for 7.5, 8.0" in said


def test_torchs_code_is_read_once_for_all_its_hard_links(user, environments):
    path = "torch/lib/libtorch_cuda.so"
    write_files(user.venv.site, {path: library(fatbin_source("80"))})
    user.offer("acme/kernel", ["torch-cuda"])
    assert on(user, 90)[0] == "unproven"
    memos = user.khub.home / ".cache/khub/torch-code-v1"
    before = stamps(memos)

    user.venv.site.joinpath(path).rename(original := user.khub.cwd / "libtorch_cuda.so")
    user.venv = environments.with_torch()
    user.has_cuda_torch("13.0")
    user.khub.env.update(user.venv.variables)
    (user.venv.site / path).parent.mkdir(exist_ok=True)
    os.link(original, user.venv.site / path)
    assert on(user, 90)[0] == "unproven"
    assert stamps(memos) == before

    original.write_bytes(library(fatbin_source("90")))
    assert on(user, 90)[0] == "yes"


def add_triton(user, **tools):
    files = {f"backends/nvidia/bin/{name.replace('_', '-')}": text for name, text in tools.items()}
    user.venv.add_package("triton", files={"__init__.py": "def jit(f): return f", **files})


def test_triton_needs_a_compiler_that_it_looks_for(user, tmp_path):
    add_triton(user, ptxas="sm_90")
    optional = (
        "try:\n from triton import jit\nexcept ImportError:\n jit = None\n"
        "if jit:\n scale = jit(lambda x: x)"
    )
    user.offer("acme/optional", ["torch-cuda"], files={"__init__.py": optional})
    assert on(user, 90, repo="acme/optional", env={"CC": "absent-cc"})[0] == "unproven"
    user.offer("acme/kernel", ["torch-cuda"], files=TRITON_KERNEL)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/cc").symlink_to(shutil.which("cc"))
    bare = {"PATH": tmp_path / "bin"}
    for env, verdict in [
        ({}, "yes"),
        (bare, "unproven"),
        ({**bare, "CC": "cc"}, "yes"),
        ({"CC": "absent-cc"}, "unproven"),
    ]:
        found, said = on(user, 90, env=env)
        assert found == verdict and ("no C compiler" in said) == (verdict != "yes")


def test_tritons_ptxas_must_know_the_gpu(user, tmp_path):
    add_triton(user, ptxas="sm_80 sm_90 sm_120")
    files = {"__init__.py": "def run():\n from . import k", "k.py": TRITON_KERNEL["__init__.py"]}
    user.offer("acme/kernel", ["torch-cuda"], files=files)
    assert on(user, 120)[0] == "yes"
    verdict, said = on(user, 121)
    assert verdict == "unproven" and "does not know sm_121" in said and "TRITON_PTXAS_PATH" in said
    newer = write_files(tmp_path, {"ptxas": "sm_121"}) / "ptxas"
    assert on(user, 121, env={"TRITON_PTXAS_PATH": newer})[0] == "yes"
    add_triton(user, ptxas="sm_80", ptxas_blackwell="sm_121")
    assert on(user, 121)[0] == "yes"


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    "source_files, archs, verdict, cause",
    [
        (("80 90", "80"), ["8.0", "9.0"], "unproven", "only for 8.0, not for sm_90"),
        (("80 ptx80/9.2",), ["8.0+PTX"], "unproven", "needs a driver for CUDA 13.2"),
        (("80",), ["8.0", "9.0"], "unproven", "but the files hold 8.0"),
        (("80",), ["8.0"], "yes", "no code for sm_90"),
        (("80 90",), ["8.0", "9.0"], "yes", ""),
    ],
)
def test_each_of_mixed_gpus_is_checked(user, hardware, order, source_files, archs, verdict, cause):
    files = {"__init__.py": OPEN_LIBRARY, "_k.so": library(fatbin_source(*source_files))}
    user.offer("acme/kernel", {cuda("130"): archs}, files=files)
    found, said = verdict_of(user, env=hardware.nvidia(["8.0", "9.0"][::order]))
    assert found == verdict and cause in said


def test_torch_and_triton_must_know_each_of_mixed_gpus(user, hardware):
    write_files(user.venv.site, {"torch/lib/libtorch_cuda.so": library(fatbin_source("90 120"))})
    add_triton(user, ptxas="sm_61 sm_90")
    user.offer("acme/kernel", ["torch-cuda"], files=TRITON_KERNEL)
    verdict, said = verdict_of(user, env=hardware.nvidia(["9.0", "6.1", "12.0"]))
    assert verdict == "unproven" and "no code for sm_61" in said and "not know sm_120" in said


def test_a_kernel_that_compiles_nothing_needs_no_compiler(user):
    add_triton(user, ptxas="sm_80")
    user.offer("acme/kernel", ["torch-cuda"], files={"__init__.py": "import triton"})
    assert on(user, 90, env={"CC": "absent-cc"})[0] == "yes"


def test_a_compat_driver_that_is_too_old_is_to_be_left_out(user, hardware):
    env = hardware.nvidia(["9.0"], init=803)
    assert "reboot" in user.khub("doctor", env=env, status=1).out
    folder = Path(env["LD_LIBRARY_PATH"])
    env["LD_LIBRARY_PATH"] = folder.rename(folder.with_name("compat"))
    said = user.khub("doctor", env=env, status=1).out
    assert "take the compat folder" in said and "reboot" not in said


def test_rocm_under_wsl_is_explained(user, hardware):
    user.venv.add_torch(hip="7.2.0")
    said = user.khub("doctor", env=hardware.none({"dev/dxg": ""}), status=1).out
    assert "under WSL" in said and "--target rocm,arch=" in said


def test_the_hint_for_a_stable_abi_build_allows_a_newer_torch(user):
    user.offer("acme/kernel", {f"torch-stable-abi29-cu128-{MACHINE}-linux": ["9.0"]})
    assert "with Torch 2.9 or newer for cuda 12.8" in on(user, 90)[1]


def test_an_alias_names_the_distribution_that_shares_its_folder(user):
    record = "flash_attn/cute/__init__.py,,\n"
    files = {"flash_attn/cute/__init__.py": "", "flash_attn_4-4.0.dist-info/RECORD": record}
    write_files(user.venv.site, files)
    user.offer("kernels-community/flash-attn2", ["torch-cuda"])
    said = user.khub("install", "flash-attn", "--alias").err
    assert "`flash-attn-4` has modules of its own" in said and "import flash_attn2" in said
    user.venv.run("import flash_attn.cute, flash_attn2")


def test_a_listing_stays_on_a_mirror_that_passes_on_its_upstreams_link(user, monkeypatch):
    user.offer("acme/kernel", ["torch-cuda"], files={f"{n}.py": f"{n}" for n in range(6)})
    user.hub.page_size = 3
    page = user.hub._page
    with PlainHub() as upstream:

        def passed_on(request, items):
            response = page(request, items)
            if link := response.headers.get("Link"):
                response.headers["Link"] = link.replace(user.hub.url, upstream.url)
            return response

        monkeypatch.setattr(user.hub, "_page", passed_on)
        assert on(user, 90)[0] == "yes"
        assert not upstream.seen("tree")
    assert user.venv.run("import kernel, os; print(len(os.listdir(kernel.__path__[0])))") == "8"
