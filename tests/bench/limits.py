"""What input beyond each limit costs before it is refused, and the costliest input within them."""

import argparse
import os
import re
import sys
import tempfile
from pathlib import Path

from support.cli import KHUB, Khub
from support.oversized import BEYOND, BEYOND_AND_SLOW, BEYOND_AT_THE_END, WITHIN
from support.oversized_requests import BEYOND_A_FULL_REGISTRY, BEYOND_THE_REGISTRY
from support.plain_hub import PlainHub
from support.registry import Registries

GOAL_SECONDS = 1
GOAL_MEBIBYTES = 256


def measure(case):
    """CPU seconds, which a busy machine does not stretch, and the peak memory in MiB."""
    with tempfile.TemporaryDirectory() as folder, PlainHub() as hub:
        khub = Khub(folder).use_hub(hub.url)
        command, report = case.prepare(khub, hub), khub.home / "report"
        timed = ["/usr/bin/time", "-q", "-f", "%U %S %M", "-o", report, KHUB, *command]
        done = khub.run(*timed, status=None)
        assert case.words in done.err + done.out, f"{case}: {done.err[:2000]}"
        user, system, kibibytes = map(float, report.read_text().split())
    return user + system, kibibytes / 1024


def measure_registry(case):
    """The CPU time of the refused request, and the peak memory of the server's whole life."""
    with tempfile.TemporaryDirectory() as folder, Registries(folder) as registries:
        registry = registries()
        registry.publish("acme/gelu", {"a.py": ""}, branch="main")
        send, process = case.prepare(registry), Path(f"/proc/{registry.process.pid}")
        before = cpu_seconds_of(process)
        answer = send()
        assert answer.status >= 400 and case.words in answer.text, f"{case}: {answer.text}"
        kibibytes = int(re.search(r"VmHWM:\s*(\d+)", (process / "status").read_text())[1])
        return cpu_seconds_of(process) - before, kibibytes / 1024


def cpu_seconds_of(process):
    ticks = sum(map(int, (process / "stat").read_text().split()[13:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="the cases with this in their name")
    only, missed = parser.parse_args().only, []
    for title, cases, cost_of in [
        ("Beyond a limit", BEYOND + BEYOND_AND_SLOW, measure),
        (
            "Beyond a registry's limit",
            BEYOND_THE_REGISTRY + BEYOND_A_FULL_REGISTRY,
            measure_registry,
        ),
        ("Refused only when the last kernel has been read", BEYOND_AT_THE_END, measure),
        ("Within the limits", WITHIN, measure),
    ]:
        print(f"{title}:")
        for case in (case for case in cases if only in case.name):
            seconds, mebibytes = cost_of(case)
            print(f"  {case.name:36} {seconds:6.2f} s {mebibytes:5.0f} MiB", flush=True)
            if title.startswith("Beyond") and (
                seconds > GOAL_SECONDS or mebibytes > GOAL_MEBIBYTES
            ):
                missed.append(case.name)
    if missed:
        sys.exit(f"over {GOAL_SECONDS} s or {GOAL_MEBIBYTES} MiB: {', '.join(missed)}")


if __name__ == "__main__":
    main()
