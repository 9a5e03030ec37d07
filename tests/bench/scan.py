"""Measures `khub scan` of PyPI's CUDA Torch beside `import torch`, and its memory on an image.

It needs the environment that `./dev test --full` installs.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from support import images
from support.cli import Khub
from support.real_wheels import CUDA_TORCH

TARGET = ("--target", "nvidia/h100")
MEMORY_GOAL_MIB = 256


def seconds(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def own_memory(khub, *arguments):
    """Scans, and returns the peak of khub's memory beyond mapped files, in MiB, and its output."""
    process, peak = khub.start("scan", *arguments, *TARGET), 0
    while process.poll() is None:
        for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
            peak = max(peak, int(line.split()[1])) if line.startswith("RssAnon:") else peak
        time.sleep(0.002)
    out, err = process.communicate()
    assert process.returncode == 0, out + err
    return peak / 1024, out


def write_image(path, gigabytes):
    """A `docker save` archive of the environment, and of weights that fill it up. The weights are
    holes in the file, so they take no disk."""
    site = next(CUDA_TORCH.glob("lib/python*/site-packages"))
    system = images.system_files() | images.venv_files()
    for name in ("stdc++.so.6", "gcc_s.so.1", "dl.so.2", "pthread.so.0", "rt.so.1", "util.so.1"):
        (found,) = Path("/usr/lib").glob(f"*-linux-gnu/lib{name}")
        system[str(found.relative_to("/"))] = found.read_bytes()
    layer = path.with_name("layer.tar.zst")
    tar = [
        "tar",
        "-I",
        "zstd -1",
        "-cf",
        layer,
        f"--transform=s,^[.],{images.SITE},S",
        "-C",
        site,
        ".",
    ]
    subprocess.run(tar, check=True)
    stored = sum(file.stat().st_size for file in site.rglob("*"))
    weights = tarfile.TarInfo("model/weights.bin")
    weights.size = max(0, gigabytes * 10**9 - stored) // 512 * 512

    files = images.docker_files([images.tar_of(system), b"", b""])
    outer = tarfile.TarInfo("2/layer.tar")
    outer.size = len(weights.tobuf()) + weights.size + 1024
    del files["1/layer.tar"], files["2/layer.tar"]
    with open(path, "wb") as file:
        file.write(outer.tobuf() + weights.tobuf())
        file.seek(weights.size + 1024, 1)
        member = tarfile.TarInfo("1/layer.tar")
        member.size = layer.stat().st_size
        file.write(member.tobuf())
        with open(layer, "rb") as source:
            shutil.copyfileobj(source, file)
        file.write(bytes(-member.size % 512) + images.tar_of(files))
    layer.unlink()


def main(folder, rounds, gigabytes):
    khub = Khub(folder)
    memos = khub.home / ".cache" / "khub"

    def scan():
        packages = khub.json("scan", CUDA_TORCH, *TARGET)["packages"]
        assert {package["verdict"] for package in packages} == {"yes"}, packages

    def import_torch():
        khub.run(CUDA_TORCH / "bin/python", "-c", "import torch")

    # These fill the page cache, and write Torch's bytecode.
    scan()
    import_torch()
    times = {"first": [], "second": [], "import": []}
    for _ in range(rounds):
        shutil.rmtree(memos)
        times["first"].append(seconds(scan))
        times["second"].append(seconds(scan))
        times["import"].append(seconds(import_torch))
    first, second, imported = map(statistics.median, times.values())
    shutil.rmtree(memos)
    memory, summary = own_memory(khub, CUDA_TORCH)

    print(f"{summary.strip()}; median of {rounds}")
    print(f"import torch   {imported * 1000:7.0f} ms")
    print(f"a first scan   {first * 1000:7.0f} ms  {first / imported:.2f} x (goal: 1)")
    print(f"a second scan  {second * 1000:7.0f} ms  {second / imported:.3f} x (goal: 0.25)")
    print(f"its memory     {memory:7.0f} MiB (goal: {MEMORY_GOAL_MIB})")
    if gigabytes:
        write_image(folder / "image.tar", gigabytes)
        start = time.perf_counter()
        peak, of_image = own_memory(khub, folder / "image.tar")
        elapsed = time.perf_counter() - start
        assert of_image == summary, of_image
        print(f"a {gigabytes} GB image  {elapsed:7.1f} s, {peak:.0f} MiB")
        memory = max(memory, peak)
    return 0 if first <= imported and second <= imported / 4 and memory < MEMORY_GOAL_MIB else 1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="three rounds, and no image")
    quick = parser.parse_args().quick
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch), 3 if quick else 9, 0 if quick else 20))
