r"""The kernels of examples/, built for the CPU against the test interpreter's frameworks.

    def test_it(khub, tvm_ffi_example):
        khub("publish", tvm_ffi_example.folder)
        venv.run(f"import {tvm_ffi_example.module} as kernel\n{tvm_ffi_example.check}")

Each test gets its own copy. The compiling happens in the build folder, where it is incremental, so
a later run or another worker finds it done.
"""

import fcntl
import functools
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.cli import BUILD, ROOT, Khub

LEFTOVERS = shutil.ignore_patterns("build", ".khub-build", "__pycache__")

CHECK_NORM = """
import numpy as np
x = np.array([[3, 4], [-6, 8]], np.float32)
out = kernel.rms_norm(x, np.array([1, 2], np.float32), epsilon=0.0)
np.testing.assert_allclose(out, np.array([[0.6, 1.6], [-0.6, 1.6]]) * 2**0.5, rtol=1e-6)
"""
CHECK_SILU = """
import torch
x = torch.linspace(-4, 4, 24).reshape(3, 8)
torch.testing.assert_close(kernel.silu_and_mul(x), torch.nn.functional.silu(x[:, :4]) * x[:, 4:])
"""


@dataclass
class Example:
    folder: Path
    # Python code that calls the module named `kernel`, and checks the numbers.
    check: str

    @property
    def repo(self):
        return f"examples/{self.folder.name}"

    @property
    def module(self):
        return self.folder.name.replace("-", "_")

    @property
    def build(self):
        """The one variant's folder."""
        (metadata,) = self.folder.glob("build/*/metadata.json")
        return metadata.parent


def copy_example(name, parent):
    """The sources alone."""
    return Path(shutil.copytree(ROOT / "examples" / name, parent / name, ignore=LEFTOVERS))


def _copy_if_different(source, destination):
    if (
        not Path(destination).exists()
        or Path(destination).read_bytes() != Path(source).read_bytes()
    ):
        shutil.copy(source, destination)


@functools.cache
def _variant_of(name):
    folder = BUILD / "test-examples" / name
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder.with_suffix(".lock"), "w") as lock, tempfile.TemporaryDirectory() as home:
        fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.copytree(
            ROOT / "examples" / name,
            folder,
            ignore=LEFTOVERS,
            copy_function=_copy_if_different,
            dirs_exist_ok=True,
        )
        report = Khub(home).json("build", folder, "--backend", "cpu", "--python", sys.executable)
    return Path(report["builds"][0]["path"])


def built_example(name, parent, check):
    variant = _variant_of(name)
    folder = copy_example(name, parent)
    shutil.copytree(variant, folder / "build" / variant.name)
    return Example(folder, check)


@pytest.fixture
def tvm_ffi_example(tmp_path):
    """examples/hello-norm, which needs apache-tvm-ffi and NumPy."""
    return built_example("hello-norm", tmp_path, CHECK_NORM)


@pytest.fixture
def torch_example(tmp_path):
    """examples/hello-silu, which uses Torch's stable ABI."""
    return built_example("hello-silu", tmp_path, CHECK_SILU)
