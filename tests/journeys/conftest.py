"""A shell whose whole session is compared with `snapshots/NAME.terminal.txt` and `NAME.pipe.txt`.

`KHUB_ACCEPT=1` rewrites them. Text wraps before it can be masked, so whatever differs between runs
has a fixed length, and its mask has that length too.
"""

import functools
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from support.accepted import assert_file_holds
from support.builds import release_files
from support.cli import KHUB, Khub
from support.screen import COLUMNS, on_terminal

SNAPSHOTS = Path(__file__).parent / "snapshots"
FOLDER_MASK = "/users/the-newcomer"
PROGRESS_BARS = re.compile(r"\r\x1b\[J(?:(?:[^\x1b\n]*\n)+\x1b\[\d+A)?")
COLOUR = re.compile(r"\x1b\[[\d;]*m")
UNBREAKABLE = re.compile(r"\s*(?:hint: |error: |warning: |in )?[^\s`]*(?:`[^`]*`\S*)?")


class Shell(Khub):
    """`shell("khub list", status=0)` runs a line, and adds it and its output to the transcript."""

    def __init__(self, folder, on_a_terminal, registry, environments):
        super().__init__(folder)
        self.folder, self.on_a_terminal = folder, on_a_terminal
        self.registry, self.environments = registry, environments
        self.transcript = ""
        self.use_hub(registry.url)
        self.env |= {"TERM": "xterm", "PATH": f"{KHUB.parent}:/usr/bin:/bin"}

    def offer(self, repo, variants, version=1, **options):
        files = release_files(repo.split("/")[1], variants, version, **options)
        self.registry.publish(repo, files, f"v{version}")

    def activate(self, name):
        """Makes a virtual environment with nothing but a stand-in for pip."""
        venv = self.environments.empty(self.home / name).add_package("pip")
        self.env["VIRTUAL_ENV"] = str(venv.path)
        self.env["PATH"] = f"{venv.path}/bin:{self.env['PATH']}"
        return venv

    def remark(self, text):
        self.transcript += f"# {text}\n\n"

    def __call__(self, line, status=0):
        start = functools.partial(
            subprocess.Popen,
            ["bash", "-c", line],
            env=self.env,
            cwd=self.cwd,
            stdin=subprocess.DEVNULL,
        )
        ended, shown = self._on_terminal(start) if self.on_a_terminal else self._in_pipes(start)
        assert ended == status, f"{line}\n{shown}"
        assert "\x1b" not in shown, line
        if "error: " in shown:
            assert "hint: " in shown, f"no next step: {line}\n{shown}"
        if self.on_a_terminal and line.startswith("khub"):
            for row in shown.splitlines():
                assert len(row) <= COLUMNS or UNBREAKABLE.fullmatch(row), f"{line}\n{row}"
        self.transcript += f"$ {line}\n{shown}" + (f"[exit {status}]\n\n" if status else "\n")
        return shown

    @staticmethod
    def _on_terminal(start):
        status, shown = on_terminal(start)
        return status, COLOUR.sub("", PROGRESS_BARS.sub("", shown))

    @staticmethod
    def _in_pipes(start):
        """Stderr comes first, marked with `2>`."""
        process = start(stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        out, err = process.communicate()
        marked = "".join(f"2> {line}".rstrip() + "\n" for line in err.splitlines())
        return process.returncode, marked + out

    def masked(self):
        hashes = {}

        def number(found):
            digit = hashes.setdefault(found[0][:7], f"{len(hashes) + 1:x}")
            return digit * len(found[0])

        text = self.transcript.replace(str(self.folder), FOLDER_MASK)
        text = re.sub(r"\b(?:[0-9a-f]{64}|[0-9a-f]{40}|[0-9a-f]{10})\b", number, text)
        text = re.sub(r"127\.0\.0\.1:\d{5}", "hub.example.org", text)
        text = re.sub(r"\(\S+ \S+ free\)", "(some free)", text)
        text = re.sub(r"\d\.\d KiB", "N.N KiB", text)
        text = re.sub(r"(?m)^(cpu  +).*(?:\n +.*)*", r"\1(the real CPU and glibc)", text)
        return text.replace("{}.{} (venv)".format(*sys.version_info), "3.NN (venv)")

    def check(self, name):
        kind = "terminal" if self.on_a_terminal else "pipe"
        assert_file_holds(SNAPSHOTS / f"{name}.{kind}.txt", self.masked().rstrip() + "\n")


@pytest.fixture(params=["terminal", "pipe"])
def shell(request, registry, environments, hardware):
    while len(registry.url.rpartition(":")[2]) < 5:
        registry.stop()
        registry.start(same_port=False)
    # pytest's own folders have names of any length.
    with tempfile.TemporaryDirectory(prefix="khub--", dir="/tmp") as folder:
        assert len(folder) == len(FOLDER_MASK)
        shell = Shell(Path(folder), request.param == "terminal", registry, environments)
        shell.env |= hardware.none()
        yield shell
