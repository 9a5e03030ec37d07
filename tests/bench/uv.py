"""khub beside uv, on the same real CUDA library and over the same network, as whole processes.

khub installs from `khub serve`, and uv from an index with metadata files. Each run has a new
environment with the Torch that the library was built for, and its result is checked. khub also
verifies hashes, checks that the library loads and syncs to disk.
"""

import argparse
import base64
import hashlib
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from dataclasses import dataclass
from pathlib import Path

from support.builds import build_files
from support.caches import write_project
from support.cli import KHUB, Khub
from support.environments import Venv
from support.http_server import HttpServer, Response
from support.hub_repo import Blob
from support.network import Network
from support.registry import Registries
from support.shared_storage import DEV_CACHE
from support.wheel_indexes import JSON_TYPE, UV, wheel_of
from support.workloads import Kernel, publish_to_registry, sha256_of

REAL = DEV_CACHE / "vllm-flash-attn"
VARIANT = "torch24-cxx98-cu121-x86_64-linux"
# Earlier releases take Torch 2.4 for a build with the new C++ ABI, and so choose this variant.
EARLIER_VARIANT = VARIANT.replace("cxx98", "cxx11")
ROUND_TRIP = 0.03


def fetch_real_packages():
    if not (REAL / "done").exists():
        pip = [sys.executable, "-m", "pip", "-q"]
        wheel = ["download", "--no-deps", "vllm-flash-attn==2.6.2", "--dest", REAL]
        torch = ["install", "--no-compile", "torch==2.4.0", "--target", REAL / "site"]
        for command in (wheel, torch):
            subprocess.run([*pip, *command], check=True)
        (REAL / "done").touch()
    (wheel,) = REAL.glob("*.whl")
    return wheel


def kernel_of(name, files, variant=VARIANT):
    """`files` maps a path to bytes, or to a file on disk."""
    hashes = {path: sha256_of(content) for path, content in files.items()}
    encoded = {path: base64.b64encode(value).decode() for path, value in hashes.items()}
    digest = {"digest": {"algorithm": "sha256", "files": encoded}}
    metadata = build_files(name, variant, archs=["8.0", "9.0"], metadata=digest)["metadata.json"]
    build = {**files, "metadata.json": metadata}
    repository = {f"build/{variant}/{path}": Blob.of(path, c) for path, c in build.items()}
    return Kernel(f"acme/{name}", repository, {**hashes, "metadata.json": sha256_of(metadata)})


@dataclass
class Work:
    """The same files as a kernel and as a wheel. `installed` is what uv must write."""

    kernel: Kernel
    wheel: Path | None = None
    installed: dict | None = None
    earlier_kernel: Kernel | None = None


def library_works(folder, wheel):
    with zipfile.ZipFile(wheel) as archive:
        (name,) = (name for name in archive.namelist() if name.endswith(".so"))
        library = Path(archive.extract(name, folder))
    start = {"__init__.py": f"import torch\nfrom . import {name.partition('.')[0]}\n".encode()}
    tenfold = folder / "tenfold.so"
    with tenfold.open("wb") as file:
        for _ in range(10):
            file.write(library.read_bytes())
    files = {**start, name: library}
    earlier = kernel_of("attn-earlier", files, EARLIER_VARIANT)
    return (
        Work(kernel_of("attn", files), wheel, {name: sha256_of(library)}, earlier),
        Work(kernel_of("tenfold", {**start, name: tenfold})),
    )


def small_files_work(folder):
    """288 of Torch's own Python files, an `__init__.py` and the metadata."""
    sources = sorted((REAL / "site/torch").rglob("[a-z]*.py"))
    texts = list(dict.fromkeys(path.read_bytes() for path in sources))[:288]
    assert len(texts) == 288
    files = {f"part{n % 12}/module{n}.py": text for n, text in enumerate(texts)}
    files["__init__.py"] = b"ANSWER = 42\n"
    packaged = {f"small/{path}": text for path, text in files.items()}
    wheel = wheel_of("small-1.0", packaged, tags="py3-none-any").write(folder)
    return Work(kernel_of("small", files), wheel, {p: sha256_of(t) for p, t in packaged.items()})


class Index:
    """Serves wheels as a package index does, whose pages uv may reuse for ten minutes.

    The pages under `/stale` are asked for each time, as all are once that time has passed.
    """

    def __init__(self, wheels):
        self.answers, self.files, self.requests = {}, {}, 0
        for wheel in wheels:
            with zipfile.ZipFile(wheel) as archive:
                (name,) = (name for name in archive.namelist() if name.endswith("/METADATA"))
                metadata = archive.read(name)
            file = {
                "filename": wheel.name,
                "url": f"/files/{wheel.name}",
                "hashes": {"sha256": sha256_of(wheel).hex()},
                "core-metadata": {"sha256": hashlib.sha256(metadata).hexdigest()},
            }
            self.files[project_of(wheel)] = [file]
            lasting = {"Cache-Control": "max-age=365000000, immutable, public"}
            self.answers |= {
                file["url"]: Response(200, wheel, lasting),
                file["url"] + ".metadata": Response(200, metadata, lasting),
            }
        self.server = HttpServer(self.answer)
        self.url = self.server.listen()

    def answer(self, request):
        self.requests += 1
        _, kind, name, *_ = request.path.split("/")
        if kind == "files":
            return self.answers[request.path]
        # uv also asks about Torch and its requirements, although they are installed.
        page = {"meta": {"api-version": "1.1"}, "name": name, "files": self.files.get(name, [])}
        lifetime = "no-cache" if kind == "stale" else "max-age=600, public"
        headers = {"Content-Type": JSON_TYPE, "Cache-Control": lifetime}
        return Response.of_json(page, headers=headers)


def project_of(wheel):
    return wheel.name.partition("-")[0].replace("_", "-")


class Bench:
    def __init__(self, folder, registry, index, options):
        self.folder, self.registry, self.index, self.options = folder, registry, index, options

    def requests_so_far(self):
        return self.registry.log.count("\n") + self.index.requests

    def install(self, tool, work, user, urls):
        venv = Venv(Path(tempfile.mkdtemp(dir=user.cwd)), user.cwd)
        for entry in (REAL / "site").iterdir():
            if entry.suffix == ".dist-info":  # uv does not count one that is a symlink.
                shutil.copytree(entry, venv.site / entry.name)
            else:
                (venv.site / entry.name).symlink_to(entry)
        kernel = work.earlier_kernel if tool == "earlier khub" else work.kernel
        if tool.startswith("uv"):
            pages = "/stale" if tool == "uv, page stale" else "/simple"
            command = [UV, "pip", "install", project_of(work.wheel)]
            command += ["--default-index", urls["index"] + pages]
            command += ["--no-deps"] if tool == "uv --no-deps" else []
        elif tool == "khub sync":
            write_project(user.cwd, kernel.id.partition("/")[2])
            command = [KHUB, "sync", "--target", "nvidia/h100"]
        else:
            program = self.options.against if tool == "earlier khub" else KHUB
            command = [program, "install", kernel.id + "@1", "--target", "nvidia/h100"]
        user.use_hub(urls["hub"]).env |= venv.variables
        report, before = user.cwd / "peak", self.requests_so_far()
        os.sync()
        start = time.perf_counter()
        user.run("/usr/bin/time", "-f", "%M", "-o", report, *command)
        seconds = time.perf_counter() - start
        if tool.startswith("uv"):
            assert {path: sha256_of(venv.site / path) for path in work.installed} == work.installed
        else:
            kernel.check_in(user.cache)
            assert any(venv.site.parent.glob("*/khub_kernel_*.dist-info"))
        return seconds, int(report.read_text()) / 1024, self.requests_so_far() - before

    def compare(
        self, title, work, network, tools=("khub", "uv", "uv --no-deps"), warm=False, runs=None
    ):
        reach = network.route if network else str
        urls = {"hub": reach(self.registry.url), "index": reach(self.index.url)}
        samples = {tool: [] for tool in tools}
        for _ in range(runs or self.options.runs):
            for tool in tools:
                user = Khub(tempfile.mkdtemp(dir=self.folder))
                for _ in range(2 if warm else 1):
                    before = network.carried["down"] if network else 0
                    sample = self.install(tool, work, user, urls)
                samples[tool].append((*sample, network.carried["down"] - before if network else 0))
                shutil.rmtree(user.cwd.parent)
        print(title)
        ours = statistics.median(sample[0] for sample in samples[tools[0]])
        for tool, taken in samples.items():
            seconds, peak, requests, carried = map(statistics.median_low, zip(*taken))
            line = f"  {tool:15}{seconds * 1000:8.0f} ms {peak:4.0f} MiB {requests:4} requests"
            line += f" {carried / 1e6:6.1f} MB" if network else ""
            line += f"  khub is {seconds / ours:.2f}x as fast" if tool != tools[0] else ""
            print(line, flush=True)


def main():
    parts = ["slow", "fast", "small", "unlimited", "warm", "locked", "tenfold"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", action="append", choices=parts, help="default: all")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument(
        "--against", type=os.path.abspath, help="an earlier khub, as a peer over plain loopback"
    )
    options = parser.parse_args()
    parts = options.part or parts
    wheel = fetch_real_packages()

    with (
        tempfile.TemporaryDirectory() as name,
        Registries(name) as registries,
        Network(25_000_000, ROUND_TRIP) as slow,
        Network(125_000_000, ROUND_TRIP) as fast,
    ):
        folder, registry = Path(name), registries()
        (library, tenfold), small = library_works(folder, wheel), small_files_work(folder)
        for work in [library, small, *([tenfold] if "tenfold" in parts else [])]:
            publish_to_registry(registry, work.kernel)
        if options.against:
            publish_to_registry(registry, library.earlier_kernel)
        bench = Bench(folder, registry, Index([library.wheel, small.wheel]), options)
        version = subprocess.run([UV, "--version"], capture_output=True, text=True).stdout.strip()
        print(f"{version}; medians of {options.runs}; a round trip takes 30 ms")
        with_stale = ["khub", "uv", "uv, page stale"]
        with_earlier = ["khub", "uv", *(["earlier khub"] if options.against else [])]
        rows = {
            "slow": ("cold, 25 MB/s  [goal: 1.5x]", library, slow),
            "fast": ("cold, 125 MB/s  [goal: 1x]", library, fast),
            "small": ("290 small files, 25 MB/s  [goal: 1x, 8 requests]", small, slow),
            "unlimited": ("cold, straight over loopback", library, None, with_earlier),
            "warm": ("warm cache, new environment  [goal: 1x]", library, slow, with_stale, True),
            "locked": ("the same, from a lock", library, slow, ["khub sync", "uv"], True),
            "tenfold": ("ten times the size  [goal: 200 MiB]", tenfold, None, ["khub"], False, 1),
        }
        for part in parts:
            bench.compare(*rows[part])


if __name__ == "__main__":
    main()
