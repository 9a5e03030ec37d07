"""Writes the catalog's preset `toolchains` from the versions in packaging/portable/pins.sh.

usage: python3 scripts/pin_toolchains.py WHEEL_FOLDER

An entry that the preset has already keeps its files, because published builds name them. Remove
an entry to pin it anew. It needs pip and micromamba; wheels are kept in WHEEL_FOLDER.
"""

import hashlib
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
PRESET = ROOT / "core/catalog/presets/toolchains.json"
MACHINES = ["x86_64", "aarch64"]

Entry = dict[str, Any]
# An entry's name, the entry without its files, and what finds those.
Wanted = tuple[str, Entry, Callable[[], Entry]]

CUDA_HEADERS = [
    *("libcublas-dev", "libcurand-dev", "libcusolver-dev", "libcusparse-dev"),
    *("cuda-driver-dev_linux-64", "cuda-nvrtc-dev", "cuda-profiler-api"),
]
# What the solver adds, and a compilation does not use.
UNUSED = "libsanitizer|tzdata|libcu(blas|rand|solver|sparse)|cuda-nvrtc|libnvjitlink|libnvptx.*"
CUDA_SYMBOLS = ["__cuda*", "cu[A-Z]*", "cuda[A-Z]*", "cublas*", "cufft*", "curand*"]
CUDA_SYMBOLS += ["cusolver*", "cusparse*", "nvrtc*"]
TORCH_LIBRARIES = ["torch", "torch_cpu", "c10", "torch_cuda", "c10_cuda"]


def pins(name: str) -> list[str]:
    script = f'source packaging/portable/pins.sh; echo "${{{name}[*]}}"'
    return subprocess.check_output(["bash", "-c", script], cwd=ROOT, text=True).split()


def pairs(name: str) -> dict[str, str]:
    return dict(pin.split("=") for pin in pins(name))


def short(version: str) -> str:
    return ".".join(version.split(".")[:2])


def conda(*specs: str, alone: bool = False) -> Entry:
    with tempfile.TemporaryDirectory() as folder:
        command = ["micromamba", "create", "--yes", "--dry-run", "--json", "-p", f"{folder}/new"]
        command += ["--platform", "linux-64", "--override-channels", "-c", "conda-forge", *specs]
        packages = json.loads(subprocess.check_output(command))["actions"]["LINK"]
    named = [spec.split("=")[0] for spec in specs]
    files = [
        {"file": package["fn"], "size": package["size"], "sha256": package["sha256"]}
        for package in packages
        if (package["name"] in named if alone else not re.fullmatch(UNUSED, package["name"]))
    ]
    return {"conda": sorted(files, key=lambda file: file["file"])}


def wheel(project: str, version: str, machine: str = "x86_64") -> Entry:
    command = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:"]
    command += [f"--platform={tag}_{machine}" for tag in ("manylinux_2_28", "manylinux2014")]
    command += ["--python-version", *pins("release_python"), "--dest", sys.argv[1]]
    output = subprocess.check_output([*command, f"{project}==={version}"], text=True)
    path = Path(sys.argv[1]) / re.findall(r"[\w.+-]+\.whl", output)[-1]
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return {"wheel": {"file": path.name, "size": path.stat().st_size, "sha256": digest}}


def compilers() -> Iterator[Wanted]:
    (glibc,), (old,), (python,) = map(
        pins, ["glibc_version", "release_libstdcxx", "release_python"]
    )
    chosen = [(machine, pins("gcc_version")[0]) for machine in MACHINES]
    for machine, version in [*chosen, *pairs("release_older_gcc").items()]:
        platform = "linux-" + machine.replace("x86_64", "64")
        yield (
            f"gcc-{version}-{machine}",
            {"tool": "gcc", "version": version, "machine": machine},
            partial(conda, f"gxx_impl_{platform}={version}", f"sysroot_{platform}={glibc}"),
        )
    for machine, package, folder in [
        ("x86_64", "libstdcxx-ng", "lib"),
        ("aarch64", "libstdcxx-devel_linux-aarch64", "aarch64-conda-linux-gnu/lib"),
    ]:
        entry = {"tool": "libstdcxx", "version": old, "machine": machine}
        yield (
            f"libstdcxx-{old}-{machine}",
            {**entry, "root": folder, "keep": ["libstdc++.so*"]},
            partial(conda, f"{package}={old}", alone=True),
        )
    yield (
        f"python-{python}",
        {"tool": "python", "version": python, "root": f"include/python{python}"},
        partial(conda, f"python={python}", alone=True),
    )


def toolkits() -> Iterator[Wanted]:
    for version, gcc in pairs("release_cuda").items():
        yield (
            f"cuda-{version}",
            {"tool": "cuda", "version": version, "newest_gcc": gcc, "symbols": CUDA_SYMBOLS},
            partial(conda, f"cuda-nvcc-impl={version}", f"cuda-version={version}", *CUDA_HEADERS),
        )
    for version in pins("release_cuda_runtime"):
        entry = {"tool": "cuda-runtime", "version": short(version), "machine": "aarch64"}
        yield (
            f"cuda-runtime-{short(version)}-aarch64",
            {**entry, "root": f"nvidia/cu{version.split('.')[0]}/lib", "keep": ["*.a"]},
            partial(wheel, "nvidia-cuda-runtime", version, "aarch64"),
        )


def frameworks() -> Iterator[Wanted]:
    shared = {"toolkits": {"cuda": list(pairs("release_cuda"))}, "keep": ["include/*"]}
    torch: Entry = {"root": "torch", "symbols": ["GOMP_*", "omp_*"]}
    torch["stand_ins"] = [f"lib/lib{name}.so" for name in TORCH_LIBRARIES]
    tvm_ffi: Entry = {"root": "tvm_ffi", "stand_ins": ["lib/libtvm_ffi.so"]}
    for tool, project, versions, rest in [
        ("torch", "torch", pins("release_older_torch"), {"current": False, **torch}),
        ("torch", "torch", pins("release_torch"), torch),
        ("tvm-ffi", "apache-tvm-ffi", pins("release_tvm_ffi"), tvm_ffi),
    ]:
        for version in versions:
            for machine in MACHINES:
                yield (
                    f"{tool}-{version}-{machine}",
                    {"tool": tool, "version": version, "machine": machine, **shared, **rest},
                    partial(wheel, project, version, machine),
                )


def libraries() -> Iterator[Wanted]:
    for version, source in pairs("release_cutlass").items():
        name = "cutlass_" + short(version).replace(".", "_")
        entry = {"tool": name, "version": version, "version_header": "cutlass/version.h"}
        shared = {**entry, "keep": ["include/*", "tools/util/include/*"]}
        if source == "pypi":
            find = partial(wheel, "nvidia-cutlass", version + ".0")
            yield name, {**shared, "root": "cutlass_library/source"}, find
        else:
            git = {"url": "https://github.com/NVIDIA/cutlass", "commit": source}
            yield name, {**shared, "git": git}, dict


def wanted() -> list[Wanted]:
    return [*compilers(), *toolkits(), *frameworks(), *libraries()]


def text_of(entries: dict[str, Entry]) -> str:
    """JSON with a line for each file."""
    blocks = []
    for name, entry in entries.items():
        lines = [f'"{key}": {json.dumps(value)}' for key, value in entry.items()]
        block = ",\n      ".join(lines).replace('}, {"file"', '},\n        {"file"')
        block = block.replace('[{"file"', '[\n        {"file"')
        blocks.append(f'    "{name}": {{\n      {block}\n    }}')
    return '{\n  "version": 1,\n  "toolchains": {\n' + ",\n".join(blocks) + "\n  }\n}\n"


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    known = json.loads(PRESET.read_text())["toolchains"] if PRESET.exists() else {}
    entries = {}
    for name, entry, find in wanted():
        files = {key: known[name][key] for key in ("conda", "wheel") if key in known.get(name, {})}
        entries[name] = {**entry, **(files or find())}
    PRESET.write_text(text_of(entries))


if __name__ == "__main__":
    main()
