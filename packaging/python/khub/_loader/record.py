"""What khub writes about a kernel, in a link's record or in the plan of `khub run`."""

from __future__ import annotations

import json
import os
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

FORMAT = 1
LINK_RECORD = "khub-link.json"


def parse_record(text: str, origin: object) -> dict[str, Any]:
    repair = "run `khub sync`, or install the kernel again with `khub install`"
    try:
        record: dict[str, Any] = json.loads(text)
        newer = record["format"] > FORMAT
    except (ValueError, KeyError, TypeError) as error:
        raise ImportError(f"`{origin}` is damaged; {repair}") from error
    if newer:
        raise ImportError(f"`{origin}` was written by a newer khub; upgrade the `khub` package")
    return record


def read_record(path: Path) -> dict[str, Any]:
    text = path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
    return parse_record(text, path)


class Build:
    """One build on disk."""

    def __init__(self, entry: Mapping[str, Any], location: Path) -> None:
        self.repo: str = entry["repo"]
        self.python_name: str = entry["python_name"]
        self.version: int | None = entry["version"]
        self.revision: str = entry["revision"]
        self.commit: str = entry["commit"]
        self.variant: str = entry["variant"]
        self.backend: str = entry["backend"]
        self.preload: list[str] = entry["preload"]
        self.framework: Mapping[str, Any] | None = entry["framework"]
        # The folder in the store identifies the build, also when a copy of it is loaded.
        self.stored_at: str = entry["folder"]
        self.folder: Path = location / (entry["copy"] or self.stored_at)
        self.depends: dict[str, str] = {each["as"]: each["folder"] for each in entry["depends"]}

    def __str__(self) -> str:
        return spec(self.repo, self.version, self.revision)


class Kernel:
    """A build, with all the builds that it depends on."""

    def __init__(self, record: Mapping[str, Any], location: Path) -> None:
        builds = [Build(entry, location) for entry in record["builds"]]
        self.build = builds[0]
        self.builds = {build.stored_at: build for build in builds}
        self.direct: bool = record["direct"]
        self._names = {name.lower() for name in [self.build.repo, *record["names"]]}
        self._short_names = {self.build.repo.partition("/")[2], self.build.python_name}
        self._repair: list[str] = record["repair"]

    def has_id(self, repo: str) -> bool:
        return repo.lower() in self._names

    def is_called(self, name: str) -> bool:
        return self.has_id(name) or name in self._short_names

    def broken(self, problem: str) -> ImportError:
        """An error that ends with the command that repairs this kernel."""
        command = list(self._repair)
        active = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
        if command[0] == "khub" and active != sys.prefix:
            command += ["--python", sys.executable]
        return ImportError(f"{problem}\nTo repair it, run: {shlex.join(command)}")


def spec(repo: str, version: object, revision: str | None) -> str:
    """A kernel as `khub install` and `khub add` take it."""
    if version is not None:
        return f"{repo}@{version}"
    return f"{repo}@rev:{revision}" if revision else repo
