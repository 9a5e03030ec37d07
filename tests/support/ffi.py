"""Builds of ffi_kernel.cpp, compiled against the real tvm-ffi, and programs that link libkhub."""

import functools
import importlib.util
import platform
import subprocess
import tempfile
from pathlib import Path

from support.builds import build_files
from support.cli import BUILD, ROOT

TVM_FFI = Path(importlib.util.find_spec("tvm_ffi").origin).parent
RUNTIME = TVM_FFI / "lib" / "libtvm_ffi.so"
HEADERS = ROOT / "core" / "runtime" / "include"
LIBKHUB = BUILD / "lib" / "libkhub.so"
CPU_BUILD = f"tvm-ffi01-cpu-{platform.machine()}-linux"
CUDA_BUILD = f"tvm-ffi01-cu128-{platform.machine()}-linux"
OPS = """import pathlib, tvm_ffi
ops = tvm_ffi.load_module(str(pathlib.Path(__file__).with_name("_probe.so")))
"""


@functools.cache
def kernel_library(optimization="-O0"):
    with tempfile.TemporaryDirectory() as folder:
        source = Path(__file__).with_name("ffi_kernel.cpp")
        flags = ["-std=c++17", optimization, "-fPIC", f"-I{TVM_FFI / 'include'}"]
        for command in [
            ["ccache", "c++", *flags, "-c", source, "-o", "k.o"],
            ["c++", "-shared", "k.o", f"-L{RUNTIME.parent}", "-ltvm_ffi", "-o", "k.so"],
        ]:
            subprocess.run(command, cwd=folder, check=True)
        return (Path(folder) / "k.so").read_bytes()


def kernel_files(variant=CPU_BUILD, version=1, optimization="-O0", **khub):
    """A `build/` folder of the kernel `probe`. `khub` is that member of its metadata."""
    files = {"_probe.so": kernel_library(optimization), "_ops.py": OPS}
    build = build_files("probe", variant, version, files=files, metadata={"khub": khub})
    return {f"build/{variant}/{path}": content for path, content in build.items()}


def link_program(source, output, *flags):
    libraries = [LIBKHUB, f"-Wl,-rpath,{LIBKHUB.parent}", "-ldl", "-pthread"]
    command = ["c++", "-std=c++17", "-Wall", "-Wextra", "-Werror", f"-I{HEADERS}", *flags, source]
    subprocess.run([*command, *libraries, "-o", output], check=True)
    return output
