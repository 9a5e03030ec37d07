"""Runs the built `khub` with a private home, cache and hub."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("KHUB_BUILD_DIR", ROOT / "build"))
KHUB = BUILD / "bin" / "khub"
# That build has its libraries compiled in.
IS_PORTABLE = BUILD.name.startswith("portable-")
# Nothing listens on port 1, so a test that forgets its hub fails and reaches no real one.
DEAD_HUB = "http://127.0.0.1:1"


def clean_environment(home):
    """The variables of a user whose home, cache and hub are all private."""
    env = {
        name: value
        for name, value in os.environ.items()
        if name in ("PATH", "TMPDIR") or name.startswith(("ASAN_", "UBSAN_"))
    }
    return {
        **env,
        # A version manager's `python3` is a slow script, so the system's comes first.
        "PATH": f"/usr/bin:{env['PATH']}",
        "HOME": str(home),
        "XDG_RUNTIME_DIR": str(home),
        "LANG": "C.UTF-8",
        "HF_ENDPOINT": DEAD_HUB,
        # Nor does a registry without keys ask a real address for a role's.
        "AWS_EC2_METADATA_SERVICE_ENDPOINT": DEAD_HUB,
        "AWS_ENDPOINT_URL_STS": DEAD_HUB,
        "HF_HUB_CACHE": str(Path(home) / "cache"),
        "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    }


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Khub:
    """`khub("install", "x", status=3)` runs khub in `cwd` with `env`, and checks the status."""

    def __init__(self, folder):
        self.home = Path(folder) / "home"
        self.cwd = Path(folder) / "work"
        self.home.mkdir(parents=True, exist_ok=True)
        self.cwd.mkdir(exist_ok=True)
        self.env = clean_environment(self.home)

    @property
    def cache(self):
        return Path(self.env["HF_HUB_CACHE"])

    def use_hub(self, url, token=None):
        """Points khub, and Python under the same variables, at a hub."""
        self.env["HF_ENDPOINT"] = url
        if token is not None:
            self.env["HF_TOKEN"] = token
        return self

    def write_config(self, text):
        path = self.home / ".config" / "khub" / "config.toml"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def _context(self, env, cwd):
        merged = {**self.env, **(env or {})}
        variables = {name: str(value) for name, value in merged.items() if value is not None}
        return {"env": variables, "cwd": cwd or self.cwd, "text": True, "errors": "replace"}

    def start(self, *arguments, env=None, cwd=None, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        return subprocess.Popen([KHUB, *map(str, arguments)], **self._context(env, cwd), **options)

    def run(self, *command, status=0, env=None, cwd=None, stdin=""):
        """Runs any program as this user. `status=None` takes any; `None` in `env` unsets."""
        words = list(map(str, command))
        done = subprocess.run(
            words, input=stdin, capture_output=True, timeout=600, **self._context(env, cwd)
        )
        if status is not None:
            assert done.returncode == status, f"{words}\n{done.stdout}\n{done.stderr}"
        return Result(done.returncode, done.stdout, done.stderr)

    def __call__(self, *arguments, **options):
        return self.run(KHUB, *arguments, **options)

    def json(self, *arguments, **options):
        return self(*arguments, "--json", **options).json


@pytest.fixture
def khub(tmp_path):
    return Khub(tmp_path)
