"""khub beside the released `kernels` package and curl, in turn, as whole processes.

The hub is on loopback, speaks the plain Hub protocol and adds 30 ms to each request. Each run's
result is checked. khub verifies, link-checks, syncs to disk and links into a fresh environment.
"""

import argparse
import importlib.metadata
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from support.caches import MIB
from support.cli import KHUB, Khub
from support.environments import Environments
from support.nginx import Http2Front
from support.plain_hub import PlainHub
from support.registry import Registries
from support.workloads import Workshop, publish_to_registry, sha256_of

PARTS = ["main", "redirects", "http2", "serve", "scale"]
DELAY = 0.03
CAPPED_RATE = 25_000_000
# Says at exit whether Torch was imported, which not every command of the peer does.
PEER = "import atexit, sys; atexit.register(lambda: print('torch' in sys.modules)); "
PEER_COMMAND = "from kernels._internals.cli import main; main()"


@dataclass
class Sample:
    seconds: float
    mebibytes: float
    requests: float
    api_requests: float
    used_torch: bool

    @staticmethod
    def median(samples):
        return Sample(*map(statistics.median_low, zip(*(vars(s).values() for s in samples))))

    def __str__(self):
        counts = f"{self.requests} requests ({self.api_requests} to /api/)"
        return f"{self.seconds * 1000:9.1f} ms {self.mebibytes:5.0f} MiB  " + (
            counts if self.requests >= 0 else ""
        )


class Trial:
    """One user with an empty cache and environment, and a project that needs `kernels`."""

    def __init__(self, bench, kernels):
        self.bench, self.kernels = bench, kernels
        self.folder = Path(tempfile.mkdtemp(dir=bench.folder))
        self.user = Khub(self.folder).use_hub(bench.url)
        venv = Environments(self.folder, self.folder).real("torch")
        self.user.env |= {**venv.variables, **bench.variables}

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        shutil.rmtree(self.folder)

    def measure(self, *command):
        # A child of this process would inherit its peak memory, so `time` starts the command.
        report, log = self.folder / "peak", self.bench.hub.requests
        os.sync()
        log.clear()
        start = time.perf_counter()
        done = self.user.run("/usr/bin/time", "-f", "%M", "-o", report, *command)
        seconds = time.perf_counter() - start
        api = [r for r in log if r.path.startswith("/api/") and r.route != "resolve-cache"]
        counts = (len(log), len(api)) if self.bench.url == self.bench.hub.url else (-1, -1)
        return Sample(seconds, int(report.read_text()) / 1024, *counts, done.out.endswith("True\n"))

    def bare(self, command):
        place = {"env": self.user.env, "cwd": self.user.cwd}
        start = time.perf_counter()
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True, **place)
        return time.perf_counter() - start

    def check_cache(self):
        for kernel in self.kernels:
            kernel.check_in(self.user.cache)

    def install(self, tool):
        name = self.kernels[0].id
        program = f"import kernels; kernels.install_kernel({name!r}, version=1)"
        peer = [sys.executable, "-c", PEER + program]
        khub = self.bench.khubs.get(tool)
        sample = self.measure(*([khub, "install", name + "@1"] if khub else peer))
        self.check_cache()
        return {"install": sample}

    def project(self, tool):
        khub = self.bench.khubs.get(tool)
        if khub:
            file, table, lock_file = "khub.toml", "dependencies", "khub.lock"
            lock, sync = [khub, "lock"], [khub, "sync"]
        else:
            file, table, lock_file = "pyproject.toml", "tool.kernels.dependencies", "kernels.lock"
            peer = [sys.executable, "-c", PEER + PEER_COMMAND]
            lock, sync = [*peer, "lock", "."], [*peer, "download", "."]
        lines = "".join(f'"{kernel.id}" = 1\n' for kernel in self.kernels)
        (self.user.cwd / file).write_text(f"[{table}]\n{lines}")
        samples = {"lock": self.measure(*lock)}
        locked = (self.user.cwd / lock_file).read_text()
        assert all(kernel.id in locked for kernel in self.kernels)
        shutil.rmtree(self.user.cache, ignore_errors=True)
        samples["cold sync"] = self.measure(*sync)
        self.check_cache()
        samples["idle sync"] = self.measure(*sync)
        if khub:
            # Starting `time` would be a quarter of so short a run.
            samples["idle sync"].seconds = statistics.median(self.bare(sync) for _ in range(9))
        self.check_cache()
        return samples

    def download(self, tool):
        if tool not in ("curl", "sha256"):
            return self.install(tool)
        kernel = self.kernels[0]
        path = next(path for path, blob in kernel.files.items() if blob.sha256)
        if tool == "sha256":
            # One hash cannot be shared among cores, so no install that verifies can be faster.
            command = ("openssl", "dgst", "-sha256", "-r", "-out", "digest")
            sample = self.measure(*command, kernel.files[path].content)
            assert (self.user.cwd / "digest").read_text().startswith(kernel.files[path].sha256)
            return {"install": sample}
        url = f"{self.bench.url}/kernels/{kernel.id}/resolve/v1/{path}"
        sample = self.measure("sh", "-c", 'curl -fsSL -o file "$0" && sync file', url)
        assert sha256_of(self.user.cwd / "file").hex() == kernel.files[path].sha256
        return {"install": sample}


class Bench:
    def __init__(self, hub, folder, options):
        self.hub, self.folder, self.options = hub, folder, options
        self.url, self.variables = hub.url, {}
        self.khubs = {"khub": KHUB, "other": options.against}
        self.peer = "other" if options.against else "kernels"
        self.workshop = Workshop(folder / "libraries")
        with Trial(self, []) as trial:
            bare, torch = (
                min(trial.measure(sys.executable, "-c", code).seconds for _ in range(options.runs))
                for code in ("pass", "import torch")
            )
        self.torch_seconds = torch - bare

    def make_kernels(self, scale):
        """The kernels of the three kinds of work, at `scale` times the usual size."""
        make, shrink = self.workshop.kernel, 8 if self.options.quick else 1
        works = {
            "small": [make(f"small{scale}", 290 * scale // shrink)],
            "project": [
                make(f"k{scale}x{n}", 6, 8 * MIB // shrink, variants=30)
                for n in range(max(10 * scale // shrink, 2))
            ],
            "large": [make(f"large{scale}", 3, 512 * MIB * scale // shrink)],
        }
        for kernel in (kernel for kernels in works.values() for kernel in kernels):
            self.hub.add(kernel.id, kernel.files)
        return works

    def compare(self, work, kernels, tools, runs=None):
        """From each step's name to each tool's median."""
        samples = {}
        for _ in range(runs or self.options.runs):
            for tool in tools:
                with Trial(self, kernels) as trial:
                    for step, sample in work(trial, tool).items():
                        samples.setdefault(step, {}).setdefault(tool, []).append(sample)
        return {
            step: {tool: Sample.median(taken) for tool, taken in by_tool.items()}
            for step, by_tool in samples.items()
        }

    def run_all(self, works, with_peer=True):
        """From each row's title to each tool's median."""
        peer = [self.peer] if with_peer else []
        project = self.compare(Trial.project, works["project"], ["khub", *peer])
        downloaders = ["khub", *peer, "curl", "sha256"]
        return {
            "small files": self.compare(Trial.install, works["small"], ["khub", *peer])["install"],
            **project,
            "one library": self.compare(Trial.download, works["large"], downloaders)["install"],
        }

    def show(self, title, rows, goals=None):
        print(f"\n== {title}")
        for row, medians in rows.items():
            ours = medians["khub"]
            print(f"{row}{f'  [goal: {goals[row]}]' if goals else ''}\n  khub    {ours}")
            for tool, theirs in list(medians.items())[1:]:
                ratio = theirs.seconds / ours.seconds
                words = f"khub is {ratio:.1f}x as fast ({1 / ratio:.2f}x the time)"
                if theirs.used_torch:
                    rest = theirs.seconds - self.torch_seconds
                    words += f"; without Torch's import, {rest:.2f} s, {rest / ours.seconds:.1f}x"
                print(f"  {tool:8}{theirs}\n          {words}", flush=True)


GOALS = {
    "small files": "10x as fast",
    "lock": "6x as fast",
    "cold sync": "8x as fast",
    "idle sync": "no request",
    "one library": "1.2x curl's time, 48 MiB",
    "capped library": "4x as fast as curl",
}


def run_parts(bench, hub, parts):
    works = bench.make_kernels(1)
    if "main" in parts or "scale" in parts:
        rows = bench.run_all(works, with_peer="main" in parts)
    if "main" in parts:
        hub.server.rate = CAPPED_RATE
        capped = bench.compare(Trial.download, works["large"], ["khub", "curl"], runs=1)
        hub.server.rate = None
        goals = GOALS if bench.peer == "kernels" else None
        bench.show("plain hub", {**rows, "capped library": capped["install"]}, goals)
        print(f"most requests in flight: {hub.server.most_in_flight}")
    if "redirects" in parts:
        hub.redirects = True
        bench.show("a redirect before each file, as on huggingface.co", bench.run_all(works))
        hub.redirects = False
    if "http2" in parts:
        with Http2Front(hub, bench.folder / "nginx") as nginx:
            bench.url, bench.variables = hub.url, {"SSL_CERT_FILE": nginx.authority}
            bench.show("behind nginx with TLS and HTTP/2", bench.run_all(works))
        bench.url, bench.variables = hub.url, {}
    if "serve" in parts:
        with Registries(bench.folder) as registries:
            registry = registries()
            for kernel in (kernel for kernels in works.values() for kernel in kernels):
                publish_to_registry(registry, kernel)
            bench.url = registry.url
            bench.show("khub serve, with no delay", bench.run_all(works))
        bench.url = hub.url
    if "scale" in parts:
        larger = bench.run_all(bench.make_kernels(10), with_peer=False)
        bench.show("ten times the size", larger)
        for row, medians in larger.items():
            for tool, after in medians.items():
                before = rows[row][tool]
                print(
                    f"{row}, {tool}: {after.seconds / before.seconds:.1f}x the time "
                    f"(from {before.seconds * 1000:.1f} ms), "
                    f"{after.mebibytes / before.mebibytes:.1f}x the memory  [goal: 10x]"
                )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", action="append", choices=PARTS, help="default: all")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--quick", action="store_true", help="small and once, to see that it works")
    parser.add_argument("--against", type=os.path.abspath, help="another khub, to be the peer")
    options = parser.parse_args()
    options.runs = 1 if options.quick else options.runs

    with tempfile.TemporaryDirectory() as folder, PlainHub() as hub:
        hub.server.delay, hub.redirects = DELAY, False
        bench = Bench(hub, Path(folder), options)
        print("the peer is", options.against or f"kernels {importlib.metadata.version('kernels')}")
        print(f"medians of {options.runs}; importing Torch takes {bench.torch_seconds:.2f} s")
        print("290 small files; 10 kernels of 30 variants and 8 MiB; one library of 512 MiB")
        if options.quick:
            print("(each an eighth of that, so the goals do not apply)")
        run_parts(bench, hub, options.part or PARTS)


if __name__ == "__main__":
    main()
