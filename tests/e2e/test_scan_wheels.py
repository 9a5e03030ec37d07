"""`khub scan` and `khub inspect` of a wheel or a lone library."""

import struct
import sys
import zipfile

import pytest

from support.binaries import defining, foreign_library, library, provider
from support.native_packages import (
    CUDA_CODE,
    add_cuda_torch,
    distribution,
    extension,
    importing,
    install,
    needing,
    package,
    scan,
    verdicts,
    write_wheel,
)

H100 = ("--target", "nvidia/h100")
THIS_PYTHON = "cp{}{}".format(*sys.version_info)


@pytest.fixture
def venv(environments, khub, tmp_path):
    """The active environment. A scan must leave nothing in the temporary folder."""
    venv = add_cuda_torch(environments.empty())
    (tmp_path / "tmp").mkdir()
    khub.env.update(venv.variables, TMPDIR=tmp_path / "tmp")
    yield venv
    assert list((tmp_path / "tmp").iterdir()) == []


def judge(khub, files, *options, tags="py3-none-any"):
    (found,) = scan(khub, write_wheel(khub.cwd, files, tags), *(options or H100)).values()
    return found


def test_a_wheel_is_judged_beside_the_environments_torch(khub, venv):
    def for_cuda(major):
        module = needing(f"libcudart.so.{major}", "_C")
        files = package(
            "My_Ops", "from . import _C", {"_C.so": module, "é.py": ""}, requires=["torch"]
        )
        return judge(khub, files)

    assert for_cuda(13)["verdict"] == "yes"
    found = for_cuda(12)
    assert (found["name"], found["version"], found["verdict"]) == ("my-ops", "1.0", "no")
    assert found["reasons"][0] == "built for CUDA 12, but Torch has 13"
    assert [each["path"] for each in found["libraries"]] == ["My_Ops/_C.so"]
    assert not (venv.site / "My_Ops").exists()


def test_search_paths_lead_where_they_would_after_an_installation(khub, venv):
    def searching(soname, folder):
        return needing(soname, "_C", flags=(f"-Wl,-rpath,$ORIGIN/{folder}",))

    def sonames(folder, *names):
        return {f"{folder}/{name}": provider(name, "provided") for name in names}

    install(
        venv,
        distribution("vendor", sonames("vendor/lib", "libv.so")),
        distribution("p", sonames("p", "libold.so")),
    )
    in_data = importing("p", searching("libd.so", "../../..")) | sonames(
        "p-1.0.data/data/lib", "libd.so"
    )

    assert judge(khub, importing("p", searching("libv.so", "../vendor/lib")))["verdict"] == "yes"
    assert judge(khub, in_data)["verdict"] == "yes"
    assert judge(khub, importing("p", searching("libold.so", ".")))["verdict"] == "no"


def test_a_library_that_a_requirement_may_bring_is_unproven(khub, venv):
    module = needing("libcublas.so.12", "_C")

    found = judge(khub, importing("p", module, requires=["nvidia-cublas-cu12>=12"]))

    assert found["verdict"] == "unproven"
    assert "nvidia-cublas-cu12" in found["reasons"][0]
    assert judge(khub, importing("p", module, requires=["einops"]))["verdict"] == "no"


@pytest.mark.parametrize(
    ("tags", "verdict"),
    [
        (f"{THIS_PYTHON}-{THIS_PYTHON}-linux_x86_64", "yes"),
        ("1-cp39-abi3-manylinux1_x86_64.manylinux_2_5_x86_64", "yes"),
        ("py39-none-manylinux_2_28_x86_64", "yes"),
        ("cp38-cp38-linux_x86_64", "no"),
        ("cp399-abi3-linux_x86_64", "no"),
        (f"{THIS_PYTHON}-{THIS_PYTHON}t-linux_x86_64", "no"),
        ("py3-none-macosx_14_0_x86_64", "no"),
    ],
)
def test_a_wheel_that_no_installer_would_take_is_no(khub, venv, tags, verdict):
    assert judge(khub, importing("p", extension("_C")), tags=tags)["verdict"] == verdict


def test_a_wheel_for_another_cpu_shows_all_but_its_links(khub, venv):
    flags = ("-target", "aarch64-linux-gnu", "-nostdlib", "-fuse-ld=lld")
    files = package("p", "", {"libk.so": library(CUDA_CODE, flags=flags, compiler="clang-19")})

    def on(target):
        found = judge(khub, files, "--target", target, tags="py3-none-linux_aarch64")
        return found["verdict"], found["reasons"][0]

    assert on("nvidia/h100") == ("no", "the wheel is for linux_aarch64, not x86_64 Linux")
    assert on("nvidia/gh200")[0] == "unproven"
    assert "links were not checked" in on("nvidia/gh200")[1]
    assert on("nvidia/t4g")[0] == "no"
    assert "no code for sm_75" in on("nvidia/t4g")[1]


def test_a_pure_wheel_has_nothing_to_judge(khub, venv):
    assert scan(khub, write_wheel(khub.cwd, package("p", "", {})), *H100) == {}


def test_a_lone_library_must_load(khub, venv):
    files = {
        "good.so": needing("libc10.so"),
        "bad.so": needing("libcudart.so.12"),
        "arm.so": foreign_library("aarch64"),
        "text.so": b"not a library",
    }
    found = {}
    for name, content in files.items():
        (khub.cwd / name).write_bytes(content)
        found |= verdicts(scan(khub, name, *H100))

    assert found == {"good.so": "yes", "bad.so": "no", "arm.so": "no", "text.so": "no"}


def test_inspect_lists_a_wheels_libraries(khub, venv):
    libraries = {"_C.so": needing("libcudart.so.13", source=CUDA_CODE), "l.so": "INPUT(l.so.1)"}

    found = khub.json("inspect", write_wheel(khub.cwd, package("p", "", libraries)))

    assert [each["file"] for each in found["libraries"]] == ["p/_C.so"]
    assert found["archs"] == ["8.0", "9.0+PTX"]
    assert "libcudart.so.13" in found["needs"]


@pytest.mark.parametrize("command", ["scan", "inspect"])
@pytest.mark.parametrize("path", ["../out.so", "/tmp/out.so", "p-1.0.data/data/../../../out.so"])
def test_a_path_that_leaves_the_wheel_is_refused(khub, venv, command, path):
    wheel = write_wheel(khub.cwd, {**package("p", "", {}), path: library(defining("run"))})

    assert "refusing the path" in khub(command, wheel, status=2).err


def with_declared_size(wheel, size):
    """Changes the size that both of a zip's headers give for its first file."""
    data = bytearray(wheel.read_bytes())
    struct.pack_into("<I", data, 22, size)
    struct.pack_into("<I", data, data.index(b"PK\1\2") + 24, size)
    wheel.write_bytes(data)
    return wheel


@pytest.mark.parametrize(
    ("size", "words"), [(4 * 10**9, "expands to more than"), (10, "cannot read")]
)
def test_a_bomb_is_refused_whatever_it_declares(khub, venv, size, words):
    wheel = write_wheel(khub.cwd, {"p/bomb.so": bytes(10**7), **package("p", "", {})})

    assert words in khub("scan", with_declared_size(wheel, size), *H100, status=2).err


def test_what_is_no_wheel_is_refused(khub, venv):
    wheel = write_wheel(khub.cwd, importing("p", extension("_C")))
    wheel.write_bytes(wheel.read_bytes()[:-30])
    with zipfile.ZipFile(khub.cwd / "other.whl", "w") as other:
        other.writestr("a.py", "")

    assert "cannot read the archive" in khub("scan", wheel, *H100, status=2).err
    assert "is not a wheel" in khub("scan", "other.whl", *H100, status=2).err
