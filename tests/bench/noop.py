"""Times `khub sync` and `khub run` with nothing to do, for 10 kernels of 30 variants each.

Each is a whole process. Beside them stand `khub --version`, which is the cost of starting at all,
and `khub lock --check`, which parses every line of the lock. strace shows that no socket is opened.
"""

import argparse
import itertools
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from support.builds import MACHINE
from support.cli import DEAD_HUB, KHUB
from support.environments import Environments
from support.plain_hub import PlainHub
from support.projects import ProjectFolder

GOAL_STARTS = 8
NAMES = [f"acme/kernel{index}" for index in range(10)]
ARCHS = ["7.5", "8.0", "8.6", "8.7", "8.9", "9.0", "10.0", "11.0", "12.0", "12.1+PTX"]
VARIANTS = {
    f"torch{torch}-cxx11-{backend}-{machine}-linux": ARCHS if backend.startswith("cu") else None
    for torch, backend, machine in itertools.product(
        ["211", "212", "213"], ["cpu", "cu126", "cu128", "cu130", "rocm72"], ["x86_64", "aarch64"]
    )
}
COMMANDS = {
    "true": ["/bin/true"],
    "khub --version": [KHUB, "--version"],
    "khub lock --check": [KHUB, "lock", "--check"],
    "khub sync": [KHUB, "sync"],
    "khub run true": [KHUB, "run", "/bin/true"],
    "python": ["python", "-c", "pass"],
    "khub run python": [KHUB, "run", "python", "-c", "pass"],
}


def make_project(folder):
    venv = Environments(folder, folder).with_torch("2.13.0+cpu")
    with PlainHub() as hub:
        project = ProjectFolder(folder, hub, venv.path)
        for name in NAMES:
            project.release(name, VARIANTS)
        project.depend(dict.fromkeys(NAMES, 1))
        project("sync")
    project.use_hub(DEAD_HUB).env.update(venv.variables)
    assert [len(kernel["builds"]) for kernel in project.locked().values()] == [30] * 10
    kernels = project.json("sync")["kernels"]
    expected = (f"torch213-cxx11-cpu-{MACHINE}-linux", False)
    assert [(kernel["variant"], kernel["changed"]) for kernel in kernels] == [expected] * 10
    return project


def check_no_socket(project, command):
    log = project.home / "strace.log"
    project.run("strace", "-f", "-o", log, "-e", "trace=execve,socket", *command)
    assert "execve(" in log.read_text()
    assert "socket(" not in log.read_text(), log.read_text()


def timed(project, command):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    start = time.perf_counter()
    subprocess.run(command, env=project.env, cwd=project.cwd, check=True, **quiet)
    return time.perf_counter() - start


def main(folder, rounds):
    project = make_project(folder)
    for name in ("khub sync", "khub run true"):
        check_no_socket(project, COMMANDS[name])
    samples = [[timed(project, command) for command in COMMANDS.values()] for _ in range(rounds)]
    medians = dict(zip(COMMANDS, map(statistics.median, zip(*samples))))

    size = len(project.read("khub.lock")) // 1024
    print(
        f"medians of {rounds} runs; 10 kernels, 300 builds, a lock of {size} KiB; no socket opened"
    )
    for name, seconds in medians.items():
        ratio = seconds / medians["khub --version"]
        print(f"  {name:20}{seconds * 1000:6.1f} ms  {ratio:4.1f}x the start")
    for goal, seconds in [
        ("sync takes", medians["khub sync"]),
        ("run adds", medians["khub run true"] - medians["true"]),
        ("run adds to Python, hook included,", medians["khub run python"] - medians["python"]),
    ]:
        starts = seconds / medians["khub --version"]
        verdict = "met" if starts <= GOAL_STARTS else "MISSED"
        print(f"goal: {goal} at most {GOAL_STARTS}x the start; {starts:.1f}x, {verdict}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a few runs only")
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), 9 if parser.parse_args().quick else 200)
