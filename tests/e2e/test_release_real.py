"""A small release of the project's example, with the real pinned compilers, Torch and nvcc."""

import os
import shutil
import sys

import pytest

from support.builds import write_files
from support.cli import Khub
from support.examples import CHECK_SILU, copy_example
from support.pinned_tools import REAL_TARGETS, REAL_TOOLS
from support.shared_storage import DEV_CACHE

pytestmark = [
    pytest.mark.full,
    pytest.mark.skipif(
        not REAL_TOOLS.exists(), reason="needs the toolchains that `./dev test --full` fetches"
    ),
]

VARIANTS = [
    f"torch-stable-abi210-{name}-linux" for name in ("cpu-aarch64", "cpu-x86_64", "cu132-x86_64")
]
# What needs a newer libstdc++ than manylinux_2_28 has.
NEWER_LIBSTDCXX = """
#include <filesystem>
#include <sstream>
extern "C" int uses_newer_libstdcxx() {
    try {
        return static_cast<int>(std::filesystem::file_size("/no/such/file"));
    } catch (const std::filesystem::filesystem_error& error) {
        std::ostringstream text;
        text << error.path1();
        return static_cast<int>(text.str().size());
    }
}
"""
LOAD = """
import ctypes, pathlib, torch
build = pathlib.Path({folder!r}, "build", {variant!r})
import importlib.util, sys
spec = importlib.util.spec_from_file_location("kernel", build / "__init__.py")
kernel = sys.modules["kernel"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(kernel)
library = ctypes.CDLL(str(next(build.glob("*.so"))))
assert library.uses_newer_libstdcxx() == 15
"""


def link_or_copy(source, destination):
    try:
        os.link(source, destination)
    except OSError:
        shutil.copy2(source, destination)


def author_in(folder):
    """An offline user with no compiler in PATH, and the example."""
    user = Khub(folder)
    tools = "khub/toolchains-1"
    cache = user.home / ".cache" / tools
    shutil.copytree(REAL_TOOLS / tools, cache, symlinks=True, copy_function=link_or_copy)
    user.env.update(PATH="/nowhere", KHUB_OFFLINE="1")
    user.cwd = copy_example("hello-silu", user.cwd)
    binding = (user.cwd / "torch-ext/binding.cpp").read_text()
    write_files(user.cwd, {"torch-ext/binding.cpp": binding + NEWER_LIBSTDCXX})
    return user


def test_the_example_is_released_portably_and_reproducibly(tmp_path, environments):
    author = author_in(tmp_path / "author")
    builds = author.json("build", "--release", *REAL_TARGETS)["builds"]
    assert [build["variant"] for build in builds] == VARIANTS
    assert builds[2]["archs"] == ["9.0"]
    assert author.json("check", "--strict", "--python", sys.executable)["problems"] == []
    for library in author.cwd.glob("build/*/*.so"):
        assert str(tmp_path).encode() not in library.read_bytes()

    on_cpu = LOAD.format(folder=str(author.cwd), variant=VARIANTS[1]) + CHECK_SILU
    environments.real("torch", "numpy").run(on_cpu)
    for code in (on_cpu, LOAD.format(folder=str(author.cwd), variant=VARIANTS[2])):
        author.run(DEV_CACHE / "cuda-torch/bin/python", "-B", "-c", code)

    auditor = author_in(tmp_path / "somewhere else" / "auditor")
    results = auditor.json("build", "--release", "--verify", author.cwd / "build")["builds"]
    assert [result["same"] for result in results] == [True] * 3
