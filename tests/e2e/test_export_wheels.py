"""Kernels as wheels, which plain pip installs where there is no khub."""

import email
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import parse_wheel_filename

from support.binaries import calling, defining, library
from support.builds import MACHINE, release_files, write_files
from support.projects import CPU_BUILD, CUDA_BUILD, H100, depends_on
from support.user import cuda

VARIANT = "import gelu; print(gelu.VARIANT)"


def export(khub, *arguments, **options):
    files = khub.json("export", "--format", "wheel", *arguments, **options)["wheels"]
    return [Path(file) for file in files]


def pip_install(khub, venv, *arguments, status=0):
    pip = [sys.executable, "-m", "pip", "--python", venv.python, "install", "--no-index"]
    return khub.run(*pip, *arguments, status=status)


def describe(wheel):
    """Its tag and requirements, after a check of what every wheel must have."""
    name, version, _, (tag,) = parse_wheel_filename(wheel.name)
    with zipfile.ZipFile(wheel) as archive:
        info = f"{name.replace('-', '_')}-{version}.dist-info"
        metadata = email.message_from_bytes(archive.read(f"{info}/METADATA"))
        assert email.message_from_bytes(archive.read(f"{info}/WHEEL"))["Tag"] == str(tag)
        listed = [line.split(",")[0] for line in archive.read(f"{info}/RECORD").decode().split()]
        assert sorted(listed) == sorted(archive.namelist())
    assert (metadata["Name"], metadata["Version"]) == (name, str(version))
    return str(tag), metadata.get_all("Requires-Dist", [])


def test_a_wheel_imports_without_khub_or_its_cache(project, torch_venv, environments):
    source = """import kernels
from . import größe
util = kernels.get_kernel_dep("acme/util")
class Layer: ...
"""
    project.release("acme/util")
    files = {"__init__.py": source, "größe.py": "N = 3\n"}
    project.release("acme/gelu", [CPU_BUILD], files=files, metadata=depends_on("acme/util@1"))
    project("add", "acme/gelu", "--no-sync")
    gelu, util = export(project, "-o", "wheels")
    assert not torch_venv.links.exists()
    assert describe(gelu) == ("cp39-abi3-manylinux_2_28_x86_64", ["torch==2.13.*"])
    assert describe(util) == ("py3-none-any", ["torch"])
    shutil.rmtree(project.cache)
    again = export(project, "-o", "again", env={"TZ": "Asia/Tokyo", "HF_HUB_CACHE": "elsewhere"})
    assert again[0].read_bytes() == gelu.read_bytes()
    shutil.rmtree(project.cwd / "elsewhere")

    assert (
        "torch==2.13" in pip_install(project, environments.with_torch("2.14.0"), gelu, status=1).err
    )
    pip_install(project, torch_venv, gelu)
    code = "import gelu, gelu.größe as g; print(g.N, g is gelu.größe, gelu.util.VARIANT)"
    assert torch_venv.run(code) == "3 True torch-universal"
    data = torch_venv.run("import gelu, pickle; print(pickle.dumps(gelu.Layer()))")
    assert torch_venv.run(f"import pickle; print(type(pickle.loads({data})).__name__)") == "Layer"
    assert project.json("list")["kernels"] == []
    assert "already importable" in project("sync").err


def test_a_wheel_for_a_target_names_the_torch_that_it_cannot_require(project, torch_venv):
    needs = {"python-depends": ["einops"]}
    project.release("acme/gelu", {CUDA_BUILD: ["9.0"], CPU_BUILD: None}, metadata=needs)
    project.depend({"acme/gelu": 1}, h100=H100)
    (wheel,) = export(project, "--target", "h100")
    assert "cu130" in wheel.name and describe(wheel)[1] == ["torch==2.13.*", "einops"]
    pip_install(project, torch_venv, "--no-deps", wheel)
    assert "needs a Torch for cuda 13.0, and this is 2.13.0" in torch_venv.try_run(VARIANT).stderr
    assert torch_venv.add_torch(cuda="13.2").run(VARIANT) == CUDA_BUILD
    project("export", "--format", "wheel", "--target", "amd/mi300x,torch=2.13,rocm=7.2", status=3)


def needing_version(soname, version):
    script = f"{version} {{ global: f; }};"
    provider = library(defining("f"), soname=soname, versions=script)
    return library(calling("f"), links=(provider,))


@pytest.mark.parametrize(
    ("variant", "name", "version", "tag"),
    [
        ("torch-cpu", "libx.so", "GLIBC_2.17", "py3-none-manylinux_2_28"),
        ("tvm-ffi01-cpu-{}-linux", "libx.so", "GLIBC_2.35", "py3-none-manylinux_2_35"),
        ("torch213-cxx11-cpu-{}-linux", "_C.abi3.so", "GLIBCXX_3.4.30", "cp39-abi3-linux"),
        (
            "torch213-cxx11-cpu-{}-linux",
            "_C.cpython-312-x.so",
            "GLIBC_2.17",
            "cp312-cp312-manylinux_2_28",
        ),
    ],
)
def test_tags_follow_the_libraries(khub, variant, name, version, tag):
    files = {name: needing_version("libsystem.so.1", version)}
    write_files(khub.cwd, release_files("gelu", [variant.format(MACHINE)], files=files))
    assert describe(export(khub, "build")[0])[0] == f"{tag}_{MACHINE}"


def test_a_folder_of_builds_gives_a_wheel_for_each_cpu_that_chooses_at_import(khub, environments):
    cpu, stable = (
        f"torch211-cxx11-cpu-{MACHINE}-linux",
        f"torch-stable-abi215-cu130-{MACHINE}-linux",
    )
    other = cuda(machine="aarch64" if MACHINE == "x86_64" else "x86_64")
    variants = [cpu, cuda("126", "211"), cuda("126"), cuda("128"), cuda("130"), stable, other]
    write_files(khub.cwd, release_files("gelu", variants, version=2))
    wheels = export(khub, ".", "--wheel-version", "2.1rc1", "--wheel-name", "Acme.Gelu")
    assert sorted(wheel.name for wheel in wheels) == [
        f"acme_gelu-2.1rc1-cp39-abi3-manylinux_2_28_{cpu}.whl" for cpu in ("aarch64", "x86_64")
    ]
    (requirement,) = describe(next(one for one in wheels if MACHINE in one.name))[1]
    allowed = Requirement(requirement).specifier.filter(f"2.{minor}.1" for minor in range(10, 17))
    assert list(allowed) == ["2.11.1", "2.13.1", "2.15.1", "2.16.1"]

    venv = environments.with_torch()
    pip_install(khub, venv, "--find-links", "dist", "--pre", "acme-gelu")
    for version, toolkit, expected in [
        ("2.11.0", None, cpu),
        ("2.11.0", "12.8", cuda("126", "211")),
        ("2.13.1", "12.9", cuda("128")),
        ("2.13.1", "13.0", cuda("130")),
        ("2.16.0", "13.2", stable),
    ]:
        assert venv.add_torch(version, cuda=toolkit).run(VARIANT) == expected
    assert "is for Torch 2.13, and this is 2.12" in venv.add_torch("2.12.0").try_run(VARIANT).stderr


def test_builds_that_torch_does_not_bind_follow_its_toolkit_and_share_requirements(
    khub, environments
):
    variants = [f"tvm-ffi01-cu{toolkit}-{MACHINE}-linux" for toolkit in (126, 130)]
    for variant, needs in zip(variants, (["einops"], ["einops", "helion"])):
        write_files(khub.cwd, release_files("gelu", [variant], metadata={"python-depends": needs}))
    (wheel,) = export(khub, ".")
    assert describe(wheel)[1] == ["apache-tvm-ffi==0.1.*", "einops"]
    venv = environments.with_torch(cuda="12.8").add_tvm_ffi()
    pip_install(khub, venv, "--no-deps", wheel)
    assert venv.run(VARIANT) == variants[0]


def test_what_cannot_be_a_wheel_is_refused(khub):
    def refusal(*arguments, status=2):
        said = khub("export", "--format", "wheel", *arguments, status=status).err
        assert not list(khub.cwd.glob("dist/*"))
        return said

    write_files(khub.cwd / "gelu", release_files("gelu", ["torch-cpu"]))
    for version in ("1.0+mine", "v1", "01", "1\nName: other", ""):
        assert "not a public version" in refusal("gelu", "--wheel-version", version)
    assert "cannot name a wheel" in refusal("gelu", "--wheel-name", "../up")
    write_files(khub.cwd / "gelu/build/torch-cpu", {"__init__.py": "changed = 1\n"})
    assert "__init__.py" in refusal("gelu", status=5)
    write_files(khub.cwd / "json", release_files("json", ["torch-cpu"]))
    assert "`import json`" in refusal("json")
    write_files(khub.cwd / "top", release_files("top", ["torch-cpu"], metadata=depends_on("a/b@1")))
    assert "depends on `a/b@1`" in refusal("top")


def test_a_real_kernel_runs_from_its_wheel(khub, torch_example, environments):
    venv = environments.real()
    pip_install(khub, venv, "--no-deps", *export(khub, torch_example.folder))
    venv.run(f"import {torch_example.module} as kernel\n{torch_example.check}")
