"""Toolchains for `khub build --release`: a tiny one of wheels, and the real ones for `--full`.

As a program, it fetches the real ones into the development cache.
"""

import hashlib
import io
import json
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from support.builds import write_files
from support.cli import KHUB
from support.examples import copy_example
from support.shared_storage import DEV_CACHE

REAL_TOOLS = DEV_CACHE / "release"
REAL_TARGETS = ["--target", "cpu", "--target", "cuda,arch=sm_90,cuda=13.2,machine=x86_64"]

# The machine's compiler under the pinned one's name. Before GCC 13 it lacks `-nostdlib++`.
COMPILER = """#!/bin/sh
for word; do shift; [ "$word" = -nostdlib++ ] || set -- "$@" "$word"; done
exec {} "$@"
"""
LIBRARIES = ["torch", "torch_cpu", "c10"]
TORCH_DECLARATION = "namespace c10 { int from_torch(); }\n"
TORCH_SOURCE = TORCH_DECLARATION + "int c10::from_torch() { return 1; }"


def pin_of(path):
    content = path.read_bytes()
    return {"file": path.name, "size": len(content), "sha256": hashlib.sha256(content).hexdigest()}


def write_wheel(folder, name, version, files):
    info = f"{name}-{version}.dist-info"
    files = {
        **files,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for path, data in files.items():
            member = zipfile.ZipInfo(path)
            member.external_attr = 0o100755 << 16
            archive.writestr(member, data)
    path = folder / f"{name}-{version}-py3-none-any.whl"
    path.write_bytes(content.getvalue())
    return pin_of(path)


def write_conda_channel(folder, name, files):
    """A channel with one package, whose pin is returned."""
    record = {"name": name, "version": "1.0", "build": "0", "build_number": 0, "depends": []}
    info = {"info/index.json": json.dumps(record), "info/files": "\n".join(files)}
    content = write_files(folder / "content", files | info)
    (folder / "linux-64").mkdir()
    archive = shutil.make_archive(folder / "linux-64" / f"{name}-1.0-0", "bztar", content)
    pin = pin_of(Path(archive))
    packages = {pin["file"]: {**record, "size": pin["size"], "sha256": pin["sha256"]}}
    for subdir, listed in [("linux-64", packages), ("noarch", {})]:
        index = {"info": {"subdir": subdir}, "packages": listed}
        write_files(folder, {f"{subdir}/repodata.json": json.dumps(index)})
    return pin


def write_tiny_toolchains(folder):
    """Fills a folder for pip's `--find-links`, and returns the catalog entries. Their versions are
    above the real ones, so they are chosen. Torch 2.98 lacks the macro `NEWER`."""
    library = folder / "library.so"
    command = ["c++", "-shared", "-fPIC", "-x", "c++", "-", "-o", library]
    subprocess.run(command, input=TORCH_SOURCE, text=True, check=True)
    system = subprocess.check_output(["c++", "-print-file-name=libstdc++.so.6"], text=True).strip()
    compiler = COMPILER.format(shutil.which("c++"))
    entries = {}

    def add(tool, version, files, **members):
        wheel = write_wheel(folder, f"tiny_{tool}", version, files)
        entries[f"{tool}-{version}"] = {"tool": tool, "version": version, "wheel": wheel, **members}

    on_x86 = {"machine": "x86_64"}
    add("gcc", "99.0", {"tool/bin/x86_64-conda-linux-gnu-g++": compiler}, root="tool", **on_x86)
    add("libstdcxx", "99.0", {"libstdc++.so.6": Path(system).read_bytes()}, **on_x86)
    add("python", "99.0", {"Python.h": ""})
    for version, macro in [("2.98", ""), ("2.99", "#define NEWER\n")]:
        header = f"{macro}inline const char* header() {{ return __FILE__; }}\n{TORCH_DECLARATION}"
        files = {f"torch/lib/lib{name}.so": library.read_bytes() for name in LIBRARIES}
        files["torch/include/torch/library.h"] = header
        stand_ins = [f"lib/lib{name}.so" for name in LIBRARIES]
        add(
            "torch", version, files, root="torch", keep=["include/*"], stand_ins=stand_ins, **on_x86
        )
    return entries


def write_catalog(path, entries):
    path.write_text(json.dumps({"toolchains": entries}))
    return path


def fetch_real_tools():
    """Releases the example with empty sources, which needs the same tools and takes no time."""
    with tempfile.TemporaryDirectory() as parent:
        folder = copy_example("hello-silu", Path(parent))
        sources = [*folder.rglob("*.cpp"), *folder.rglob("*.cu")]
        write_files(folder, {str(path.relative_to(folder)): "" for path in sources})
        command = [KHUB, "build", "--release", folder, *REAL_TARGETS]
        variables = {**os.environ, "XDG_CACHE_HOME": str(REAL_TOOLS)}
        subprocess.run(command, env=variables, stdout=sys.stderr, check=True)


if __name__ == "__main__":
    fetch_real_tools()
