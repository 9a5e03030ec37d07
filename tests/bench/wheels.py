"""Compares `khub scan` with a real load, for real wheels beside PyPI's CUDA Torch.

Each wheel is scanned as a file, then installed and scanned with its environment, then loaded.
Arguments choose wheels by the start of their names. It needs `./dev test --full` to have run once.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

from support import real_wheels
from support.cli import Khub

TARGET = ("--target", "nvidia/h100")


def main():
    wheels = [w for w in real_wheels.WHEELS if w.requirement.startswith(tuple(sys.argv[1:]) or "")]
    real_wheels.fetch(wheels)
    counts = Counter()
    with tempfile.TemporaryDirectory(dir=real_wheels.DEV_CACHE) as folder:
        khub = Khub(folder)
        venv = real_wheels.TorchCopy(Path(folder) / "venv")
        for wheel in wheels:
            venv.install(*wheel.needs)
            file = real_wheels.file_of(wheel.requirement)
            (alone,) = khub.json("scan", file, "--python", venv.path, *TARGET, status=None)[
                "packages"
            ]
            venv.install(wheel.requirement)
            packages = khub.json("scan", venv.path, *TARGET, status=None)["packages"]
            (installed,) = (each for each in packages if each["name"] == alone["name"])
            error = venv.load_error(wheel.load)
            venv.uninstall(wheel.requirement, *wheel.needs)

            verdict = installed["verdict"]
            counts[verdict, "fails" if error else "loads"] += 1
            as_file = "" if alone["verdict"] == verdict else f" ({alone['verdict']} as a file)"
            print(f"{wheel.requirement:36} {verdict:9}{'fails' if error else 'loads'}{as_file}")
            for line in [*installed["reasons"][:1], error]:
                print(f"    {line[:200]}\n" if line else "", end="", flush=True)
    print(f"\n{'':10}{'loads':>6}{'fails':>6}")
    for verdict in ("yes", "unproven", "no"):
        print(f"{verdict:10}{counts[verdict, 'loads']:6}{counts[verdict, 'fails']:6}")


main()
