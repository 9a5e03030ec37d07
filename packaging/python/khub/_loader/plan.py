"""The kernels that the lock gives this process, and the rules for all others."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any, NamedTuple

from .record import LINK_RECORD, Build, Kernel, parse_record, read_record, spec

PLAN_VARIABLE = "KHUB_RUN_PLAN"
_SHORTEST_COMMIT = 7


class NotLockedError(ImportError):
    """A kernel was asked for that `khub.lock` does not give, and that `khub run` may not load."""


class Request(NamedTuple):
    repo: str
    version: object = None
    revision: str | None = None
    backend: str | None = None

    def __str__(self) -> str:
        return spec(self.repo, self.version, self.revision)


class Plan:
    def __init__(self, records: list[dict[str, Any]], base: Path) -> None:
        self.strict: bool = records[0]["strict"]
        self._requests_file: str | None = records[0]["record"]
        self._for_others = {repo for record in records for repo in record.get("for_others", [])}
        entries = [entry for record in records for entry in record["kernels"]]
        kernels = (Kernel(entry, base / entry["location"]) for entry in entries)
        self.kernels = sorted(kernels, key=lambda kernel: not kernel.direct)

    @staticmethod
    def current() -> Plan | None:
        """The plan of the `khub run` that started this process."""
        text = os.environ.get(PLAN_VARIABLE)
        if not text:
            return None
        record = parse_record(text, PLAN_VARIABLE)
        if "file" in record:  # The plan is too long for a variable.
            record = read_record(Path(record["file"]))
        return Plan([record], Path())

    @staticmethod
    def bound_in(link_folder: Path) -> Plan | None:
        """What `khub sync` left in an environment, for each project that uses it."""
        records = list(map(read_record, sorted(link_folder.glob("_khub_hook/plans/*/plan.json"))))
        for entry in (entry for record in records for entry in record["kernels"]):
            # A later install may have replaced the link that held this copy.
            for build in entry["builds"]:
                if build["copy"] and not (link_folder / entry["location"] / build["copy"]).is_dir():
                    build["copy"] = None
        plan = Plan(records, link_folder) if records else None
        if plan is not None and len(records) > 1:
            plan.kernels.sort(key=lambda each: (not each.direct, not _is_linked(each, link_folder)))
        return plan

    def find(self, request: Request) -> Kernel | None:
        return next((kernel for kernel in self.kernels if _answers(kernel, request)), None)

    def admit_link(self, kernel: Kernel) -> Kernel:
        """What importing a link gives. The lock wins: the link may have changed since the start."""
        build = kernel.build
        if any(build.stored_at in locked.builds for locked in self.kernels):
            return kernel
        if (locked := self.find(Request(build.repo))) is not None and locked.direct:
            return locked
        request = Request(build.repo, build.version, build.revision)
        self.admit_unlocked(request)
        self.note(request)
        return kernel

    def admit_unlocked(self, request: Request) -> None:
        """Refuses the request if the plan is strict, and warns if it is for a locked kernel."""
        locked = [kernel.build for kernel in self.kernels if kernel.has_id(request.repo)]
        if not locked and request.repo.lower() in self._for_others:
            raise NotLockedError(
                f"khub.lock pins `{request.repo}` only for other machines, and khub loads "
                "no other commit of it.\nTo use it here, change its `targets` or `when`."
            )
        problem = f"`{request}` is not in khub.lock"
        if locked:
            wanted = f" for the backend `{request.backend}`" if request.backend else ""
            offered = ", ".join(f"`{build}` ({build.variant})" for build in locked)
            problem = f"`{request}` was asked for{wanted}, but khub.lock gives {offered}"
        if self.strict:
            raise NotLockedError(
                f"{problem}, and `khub run --strict` loads nothing else.\n"
                f"To lock it, run: khub add {request}"
            )
        if locked:
            import logging

            logging.getLogger("khub").warning("khub: %s; loading it without the lock", problem)

    def note(self, request: Request) -> None:
        """Leaves the request for `khub run --record`."""
        if self._requests_file is None:
            return
        line = " ".join(str(request).splitlines()) + "\n"
        # One appending write, since many processes may share the file. It is gone once khub has
        # ended, and absent on another machine.
        if os.path.exists(self._requests_file):
            with open(self._requests_file, "ab", buffering=0) as file:
                file.write(line.encode())


def _is_linked(kernel: Kernel, link_folder: Path) -> bool:
    """Of two projects that lock one kernel, the one whose commit `import` gives decides."""
    file = link_folder / kernel.build.python_name / LINK_RECORD
    return file.is_file() and kernel.build.commit in file.read_text(errors="replace")


def _major_of(build: Build) -> object:
    """A build that is locked by its commit, as after a yank, is of the major that it states."""
    if build.version is not None:
        return build.version
    try:
        return json.loads((build.folder / "metadata.json").read_bytes()).get("version")
    except FileNotFoundError:
        return None


def _answers(kernel: Kernel, request: Request) -> bool:
    build = kernel.build
    if not kernel.has_id(request.repo):
        return False
    if request.backend and build.backend not in ("", request.backend):
        return False
    if request.version is not None and str(request.version) != str(_major_of(build)):
        return False
    revision = request.revision
    if revision is None or revision in (build.revision, f"v{_major_of(build)}"):
        return True
    return len(revision) >= _SHORTEST_COMMIT and build.commit.startswith(revision)
