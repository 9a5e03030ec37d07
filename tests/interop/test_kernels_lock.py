"""`kernels.lock`, against the released `kernels` package."""

import subprocess
import sys
from pathlib import Path

import pytest

from support.projects import EVERYWHERE, depends_on

KERNELS = Path(sys.executable).with_name("kernels")
PYPROJECT = '[tool.kernels.dependencies]\n"acme/gelu" = 1\n"acme/norm" = 2\n'


def publish_kernels(project, **options):
    project.release("acme/gelu", {**EVERYWHERE, "torch-universal": None}, **options)
    project.release("acme/norm", version=2)
    project.write(PYPROJECT, "pyproject.toml")


def test_kernels_loads_from_what_khub_exported(project, environments):
    venv = environments.real("kernels", "torch")
    project.release("acme/util")
    project.release("acme/gelu", metadata=depends_on("acme/util@1"))
    project("add", "acme/gelu", "--python", venv.path, "--no-link")
    project("export", "--format", "kernels-lock", "-o", "kernels.lock")
    project.release("acme/gelu")
    project.hub.requests.clear()

    code = f"""
import importlib, pathlib, kernels
gelu = kernels.load_kernel("acme/gelu", lockfile=pathlib.Path({str(project.cwd)!r}, "kernels.lock"))
print(importlib.import_module(gelu.__name__ + ".round").ROUND)
"""
    assert venv.run(code, {**project.env, "HF_HUB_OFFLINE": "1"}) == "0"
    assert project.hub.requests == []


def test_khub_exports_the_bytes_that_kernels_locks(project, elsewhere, environments):
    project.release("acme/norm", version=1)
    publish_kernels(project, metadata=depends_on("acme/norm@1"))
    project("export", "-o", "exported.lock")

    elsewhere.write(PYPROJECT, "pyproject.toml")
    elsewhere.run(environments.real("kernels").python, KERNELS, "lock", ".")

    assert project.read("exported.lock") == elsewhere.read("kernels.lock")


@pytest.mark.full
def test_our_hashes_are_those_of_the_last_kernels_that_wrote_them(project, elsewhere, environments):
    venv = environments.empty()
    install = [sys.executable, "-m", "pip", "--python", venv.python, "install", "kernels==0.16.0"]
    subprocess.run(install, check=True)
    files = {"weights.bin": b"\0" * 64, "a/b.py": "", "a.py": "", "Z.py": "", "größe.py": ""}
    publish_kernels(project, files={**files, "__pycache__/a.cpython-312.pyc": "x"})
    project("export", "--format", "kernels-lock-legacy", "-o", "exported.lock")

    elsewhere.write(PYPROJECT, "pyproject.toml")
    elsewhere.run(venv.path / "bin" / "kernels", "lock", ".")

    assert project.read("exported.lock").count("git_lfs_concat") == 5
    assert project.read("exported.lock") == elsewhere.read("kernels.lock")
