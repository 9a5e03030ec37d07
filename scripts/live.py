"""Installs, verifies, imports and launches a hub's kernels, and prints each of khub's verdicts
beside what really happened. See `./dev live`."""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import astuple, dataclass, fields
from pathlib import Path
from typing import Any

KERNEL_LIST = Path(__file__).with_name("live-kernels.txt")
COMMAND_SECONDS = 1800
SITE_FOLDERS = "import site; print(*site.getsitepackages(), sep='\\n')"

Answer = dict[str, Any]


@dataclass
class Row:
    kernel: str
    variant: str = "-"
    verdict: str = "-"
    signature: str = "-"
    imported: str = "-"
    launched: str = "-"
    fault: str = ""


def error_of(answer: Answer) -> str:
    return str(answer["error"]["message"]) if "error" in answer else ""


class Khub:
    """Runs khub in a folder of its own, apart from the user's projects, cache and config."""

    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.program: Path = options.khub.absolute()
        self.python: Path = options.python.absolute()
        self.folder = folder
        self.env = {name: value for name, value in os.environ.items() if "OFFLINE" not in name}
        self.env.update(
            KHUB_HUB=options.hub,
            KHUB_PYTHON=str(self.python),
            KHUB_CACHE=str(folder / "cache"),
            HF_HUB_CACHE=str(folder / "cache"),
            XDG_CACHE_HOME=str(folder / "memos"),
            XDG_CONFIG_HOME=str(folder / "config"),
        )
        (folder / "khub.toml").write_text(options.config.read_text() if options.config else "")

    def __call__(self, *arguments: str) -> Answer:
        command = [str(self.program), "--json", *arguments]
        try:
            done = subprocess.run(
                command,
                cwd=self.folder,
                env=self.env,
                stdout=subprocess.PIPE,
                timeout=COMMAND_SECONDS,
            )
            answer: Answer = json.loads(done.stdout)
        except (subprocess.TimeoutExpired, json.JSONDecodeError) as error:
            return {"error": {"code": "crash", "message": f"`khub {arguments[0]}`: {error}"}}
        return answer

    def use_fresh_environment(self) -> None:
        """An empty environment that sees the packages of `--python`, which stays as it is."""
        path = Path(tempfile.mkdtemp(dir=self.folder))
        subprocess.run([self.python, "-m", "venv", "--without-pip", path], check=True)
        shared = subprocess.check_output([self.python, "-c", SITE_FOLDERS], text=True)
        (site,) = path.glob("lib/python*/site-packages")
        (site / "frameworks.pth").write_text(shared)
        self.env["KHUB_PYTHON"] = str(path)


class Trial:
    """One kernel, from the hub to a launch."""

    def __init__(self, khub: Khub, spec: str, devices: set[str]) -> None:
        self.khub, self.spec, self.devices = khub, spec, devices
        self.row = Row(spec)
        self.backend = ""

    def run(self) -> None:
        self.khub.use_fresh_environment()
        answer = self.khub("install", self.spec)
        code = answer["error"]["code"] if "error" in answer else ""
        if code == "no_matching_build":
            self.row.verdict, self.row.imported = "no", "no build to try"
            return
        if code == "link_check":
            self.row.verdict = "no"
            answer = self.khub("install", self.spec, "--no-link-check")
        if "error" in answer:
            self.row.fault = error_of(answer)
            return
        build = answer["kernels"][0]
        self.row.variant = build["variant"]
        self.row.verdict = "no" if code else build["verdict"]
        if self.verify_and_import(build) and not code:
            self.launch(build)

    def verify_and_import(self, build: Answer) -> bool:
        row = self.row
        answer = self.khub("verify", "--import", build["kernel"])
        checked = answer["kernels"][0] if answer.get("kernels") else None
        if checked is None or checked["imported"] is None:
            row.fault = error_of(answer) or "it was not linked"
            return False
        is_signed = Path(build["path"], "metadata.json.sigstore").exists()
        row.signature = checked["signer"] or ("cannot be checked" if is_signed else "none")
        row.imported = "yes" if checked["imported"] else f"no: {checked['import_error']}"
        if row.verdict == ("no" if checked["imported"] else "yes"):
            row.fault = f"a false `{row.verdict}`"
        elif is_signed and not checked["signer"]:
            row.fault = "its signer is not known"
        return bool(checked["imported"])

    def launch(self, build: Answer) -> None:
        metadata = Path(build["path"], "metadata.json")
        stated = json.loads(metadata.read_bytes()) if metadata.exists() else {}
        self.backend = stated.get("backend", {}).get("type", "")
        if self.backend not in self.devices:
            self.row.launched = "no device for it"
            return
        answer = self.khub("test", self.spec)
        passed = [one for one in answer.get("operations", []) if one["status"] == "passed"]
        if "error" in answer:
            self.row.launched = f"no: {error_of(answer)}"
            if self.row.verdict == "yes":
                self.row.fault = "a `yes` that fails when it is called"
        elif passed:
            self.row.launched = f"yes, on {self.backend}: {', '.join(op['name'] for op in passed)}"
        else:
            self.row.launched = "no operation that khub can call"


def table_line(cells: list[str]) -> str:
    """Most of a row is a hub's or a kernel's text, which must stay text in a job's summary."""

    def cell(text: str) -> str:
        plain = "".join(c if c.isprintable() else " " for c in " ".join(text.split()))
        return "".join(f"\\{c}" if c in "\\|<[&*" else c for c in plain)

    return f"| {' | '.join(map(cell, cells))} |"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev live", description=__doc__)
    parser.add_argument("hub", help="the hub's URL; there is no default")
    parser.add_argument("kernels", nargs="*", help=f"specs, in place of {KERNEL_LIST.name}")
    parser.add_argument("--python", type=Path, required=True, help="an interpreter that has Torch")
    parser.add_argument("--khub", type=Path, required=True, help="the program to try")
    parser.add_argument("--config", type=Path, help="a file with `[trust]`, with absolute paths")
    options = parser.parse_args()
    if not options.hub.startswith(("https://", "http://")):
        parser.error(f"`{options.hub}` is not the URL of a hub")
    for path in (options.python, options.khub, options.config):
        if path is not None and not path.is_file():
            parser.error(f"there is no file `{path}`")
    lines = map(str.strip, KERNEL_LIST.read_text().splitlines())
    options.kernels = options.kernels or [one for one in lines if one and not one.startswith("#")]
    return options


def main() -> int:
    options = parse_options()
    with tempfile.TemporaryDirectory() as folder:
        khub = Khub(options, Path(folder))
        probe = khub("target", "probe")
        if "error" in probe:
            sys.exit(error_of(probe))
        devices = {target["kind"] for target in probe["targets"]}
        print(f"{options.hub}, on {', '.join(sorted(devices))}\n")
        print(table_line([field.name.capitalize() for field in fields(Row)]))
        print(table_line(["---"] * len(fields(Row))), flush=True)
        trials = [Trial(khub, spec, devices) for spec in options.kernels]
        for trial in trials:
            trial.run()
            print(table_line(list(astuple(trial.row))), flush=True)

    faults = [f"{trial.spec} has a fault" for trial in trials if trial.row.fault]
    if not any(trial.row.imported == "yes" for trial in trials):
        faults.append("nothing was imported")
    # A Torch for the CPU takes no build for the GPU, and so cannot launch one.
    on_gpu = [trial for trial in trials if trial.backend in devices - {"cpu"}]
    if on_gpu and not any(trial.row.launched.startswith("yes") for trial in on_gpu):
        faults.append("nothing was launched on the GPU")
    print(f"\n{'; '.join(faults) or 'No verdict was wrong'}.")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
