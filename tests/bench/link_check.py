"""Times the link check of a compiled Torch kernel against real Torch.

The check is what `khub install` takes beyond the same install with `--no-link-check`, each into a
fresh environment from a warm cache. Beside it stands finding out by importing.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from torch.utils import cpp_extension

from support.builds import MACHINE, build_files, write_files
from support.cli import Khub
from support.environments import Environments

GOAL_SECONDS = 0.3
SOURCE = """
#include <ATen/core/Tensor.h>
#include <torch/library.h>

at::Tensor twice(const at::Tensor& input) {
    TORCH_CHECK(input.is_contiguous(), "expected a contiguous tensor, not ", input.strides());
    return input.mul(2);
}

TORCH_LIBRARY(bench, library) {
    library.def("twice(Tensor input) -> Tensor");
    library.impl("twice", c10::DispatchKey::CPU, &twice);
}
"""
PACKAGE = """
import os, torch
torch.ops.load_library(os.path.join(os.path.dirname(__file__), "_twice.abi3.so"))
twice = torch.ops.bench.twice
"""


def compile_kernel(folder):
    includes = [*cpp_extension.include_paths(), Path(sys.base_prefix) / "include"]
    command = ["c++", "-std=c++20", "-O2", "-shared", "-fPIC", "-x", "c++", "-"]
    command += [f"-I{path}" for path in includes]
    command += [f"-L{Path(torch.__file__).parent / 'lib'}", "-lc10", "-ltorch_cpu"]
    subprocess.run([*command, "-o", folder / "k.so"], input=SOURCE, text=True, check=True)
    return (folder / "k.so").read_bytes()


def seconds(action, *arguments):
    start = time.perf_counter()
    result = action(*arguments)
    return time.perf_counter() - start, result


def main(folder, rounds):
    variant = f"torch{''.join(torch.__version__.split('.')[:2])}-cxx11-cpu-{MACHINE}-linux"
    files = {"__init__.py": PACKAGE, "_twice.abi3.so": compile_kernel(folder)}
    write_files(folder / "twice" / "build" / variant, build_files("twice", variant, files=files))
    environments = Environments(folder, folder)

    def install(*options):
        venv = environments.real("torch")
        khub = Khub(venv.path)
        khub.env["HF_HUB_CACHE"] = str(folder / "cache")
        arguments = ["install", folder / "twice", "--python", venv.path, "--backend", "cpu"]
        elapsed, found = seconds(khub.json, *arguments, *options)
        assert options or found["kernels"][0]["verdict"] == "yes", found
        return elapsed, venv

    _, venv = install()
    call = "import torch, twice; print(twice.twice(torch.ones(1)).item())"
    checked, unchecked, imported = [], [], []
    for _ in range(rounds):
        checked.append(install()[0])
        unchecked.append(install("--no-link-check")[0])
        elapsed, answer = seconds(venv.run, call)
        assert answer == "2.0", answer
        imported.append(elapsed)

    with_check, without, by_import = map(statistics.median, (checked, unchecked, imported))
    print(f"Torch {torch.__version__}, median of {rounds}")
    print(f"install with the link check  {with_check * 1000:7.1f} ms")
    print(f"install without it           {without * 1000:7.1f} ms")
    print(
        f"the check                    {(with_check - without) * 1000:7.1f} ms  (goal: under 300)"
    )
    print(f"importing the kernel         {by_import * 1000:7.1f} ms")
    print(f"import / checked install     {by_import / with_check:7.1f} x")
    return 0 if with_check - without < GOAL_SECONDS else 1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one round")
    quick = parser.parse_args().quick
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch), 1 if quick else 9))
