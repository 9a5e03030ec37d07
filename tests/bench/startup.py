"""Measures what `khub.pth` adds to `python -c pass`, in an environment that uv made."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from support.plain_hub import PlainHub
from support.projects import ProjectFolder

GOAL_PERCENT = 2


def make_environments(folder):
    """From a label to a Python. They differ only in what khub has put there."""
    pythons = {}
    with PlainHub() as hub:
        for label, command in [("no khub", None), ("links", "install"), ("links and hook", "add")]:
            venv = folder / f"venv{len(pythons)}"
            project = ProjectFolder(folder / f"project{len(pythons)}", hub, venv)
            project.run(sys.executable, "-m", "uv", "venv", "--python", sys.executable, venv)
            if command:
                project.release("acme/gelu")
                project(command, "acme/gelu")
            pythons[label] = venv / "bin/python"
    assert "_khub_hook" in next(venv.rglob("khub.pth")).read_text()
    return pythons


def timed(python):
    start = time.perf_counter()
    subprocess.run([python, "-c", "pass"], env={"LANG": "C.UTF-8"}, check=True)
    return time.perf_counter() - start


def main(folder, rounds):
    pythons = make_environments(folder)
    samples = [[timed(python) for python in pythons.values()] for _ in range(rounds)]
    plain, links, hook = map(statistics.median, zip(*samples))
    print(f"medians of {rounds} runs; Python {sys.version.split()[0]}")
    for label, seconds in zip(pythons, (plain, links, hook)):
        print(f"  {label:16}{seconds * 1000:6.2f} ms  {100 * (seconds / plain - 1):+.1f}%")
    percent = 100 * (hook / links - 1)
    verdict = "met" if percent < GOAL_PERCENT else "MISSED"
    print(f"goal: the hook adds under {GOAL_PERCENT}%; {percent:.1f}%, {verdict}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a few runs only")
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), 20 if parser.parse_args().quick else 1000)
