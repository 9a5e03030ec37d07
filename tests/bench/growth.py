"""How the commands that go through the whole lock or cache grow with ten times as many builds."""

import argparse
import resource
import sys
import tempfile
from pathlib import Path

from support.environments import Environments
from support.plain_hub import PlainHub
from support.projects import CPU, ProjectFolder

GOAL_RATIO = 12


def variants_of_one_kernel(project, count):
    variants = [f"torch2{13 + number}-cxx11-cpu-x86_64-linux" for number in range(count)]
    project.release("acme/gelu", variants)
    project.depend({"acme/gelu": 1})
    project.env["KHUB_TARGET"] = CPU
    project("sync", "--all-variants")
    return ["acme/gelu"]


def linked_kernels(project, count):
    names = [f"acme/k{number}" for number in range(count)]
    for name in names:
        project.release(name)
    project.depend(dict.fromkeys(names, 1))
    project("sync")
    return names


def measure(prepare, count):
    """CPU seconds for each command, which a busy machine does not stretch."""
    with tempfile.TemporaryDirectory() as name, PlainHub() as hub:
        folder = Path(name)
        project = ProjectFolder(folder, hub, Environments(folder, folder).empty().path)
        names = prepare(project, count)

        def seconds(*words):
            before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            project(*words)
            return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

        readers = ["lock --check", "sync", "status", "list", "cache list", "cache verify"]
        times = {words: seconds(*words.split()) for words in readers}
        times["uninstall"] = seconds("uninstall", *names)
        (project.cwd / "khub.lock").unlink()
        times["cache gc"] = seconds("cache", "gc")
        assert project.stored() == []
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--builds", type=int, default=30, help="the smaller input")
    count = parser.parse_args().builds
    ratios = []
    for prepare in (variants_of_one_kernel, linked_kernels):
        small, large = measure(prepare, count), measure(prepare, 10 * count)
        print(f"{prepare.__name__.replace('_', ' ')}: {count} and {10 * count}")
        for command in small:
            ratios.append(large[command] / small[command])
            print(
                f"  {command:12} {small[command]:6.3f} s {large[command]:6.3f} s"
                f"  {ratios[-1]:4.1f} times (goal: {GOAL_RATIO})"
            )
    return max(ratios) > GOAL_RATIO


if __name__ == "__main__":
    sys.exit(main())
