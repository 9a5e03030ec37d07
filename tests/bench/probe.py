"""Times `khub target probe` as a whole process, on a machine with no GPU.

Beside it stand `khub --version`, which is the cost of starting at all, and a command that takes the
same probes from the node's cache.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time

from support.cli import KHUB, Khub

GOAL_SECONDS = 0.020


def timed(arguments, user):
    start = time.perf_counter()
    done = subprocess.run(
        [KHUB, *arguments], env=user.env, cwd=user.cwd, capture_output=True, check=True
    )
    return time.perf_counter() - start, done.stdout


def main(user, rounds):
    commands = {
        "start": ["--version"],
        "probe": ["target", "probe", "--json"],
        "cached": ["target", "match", '{"type": "Kind", "value": "cpu"}'],
    }
    times = {name: [] for name in commands}
    for _ in range(rounds):
        for name, arguments in commands.items():
            seconds, output = timed(arguments, user)
            times[name].append(seconds)
            if name == "probe":
                answer = json.loads(output)
                statuses = [backend["status"] for backend in answer["backends"]]
                assert statuses == ["absent"] * 5 + ["present"], f"not a bare machine: {answer}"

    start, probe, cached = (statistics.median(times[name]) for name in commands)
    print(f"medians of {rounds} runs, six plugins")
    for label, seconds in [
        ("khub --version", start),
        ("khub target probe", probe),
        ("the same, from the cache", cached),
    ]:
        print(f"  {label:26}{seconds * 1000:6.1f} ms  {seconds / start:4.1f}x the start")
    verdict = "met" if probe < GOAL_SECONDS else "MISSED"
    print(f"goal: under {GOAL_SECONDS * 1000:.0f} ms; {probe / GOAL_SECONDS:.2f}x of it, {verdict}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a few runs only")
    with tempfile.TemporaryDirectory() as folder:
        main(Khub(folder), 5 if parser.parse_args().quick else 200)
