"""Answers the `kernels` package's loading functions from the lock."""

from __future__ import annotations

import functools
import inspect
import json
import sys
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

from ._loader.builds import load_kernel
from ._loader.plan import NotLockedError, Plan, Request
from ._loader.record import Kernel

Function = Callable[..., Any]

# Set while `kernels` serves a request that a public function's handler has let through.
_judged = ContextVar("judged", default=False)


def govern(kernels: ModuleType, plan: Plan | None = None) -> None:
    """Replaces the functions in every module of the package that has imported them."""
    plan = plan or Plan.current()
    # `kernels` is also a common name for a project's own package.
    if plan is None or not hasattr(kernels, "get_kernel") or not hasattr(kernels, "has_kernel"):
        return
    # Both `khub run` and the environment's own hook come here.
    if vars(kernels).get("_khub_plan"):
        return
    vars(kernels)["_khub_plan"] = plan
    governor = _Governor(plan)
    modules = [
        module for name, module in list(sys.modules.items()) if name.partition(".")[0] == "kernels"
    ]
    for name, handler in governor.handlers().items():
        holders = [vars(module) for module in modules if module and name in vars(module)]
        replacements = {each[name]: _replacement(each[name], handler) for each in holders}
        for holder in holders:
            holder[name] = replacements[holder[name]]


def _replacement(original: Function, handler: Function) -> Function:
    @functools.wraps(original)
    def replacement(*arguments: Any, **keywords: Any) -> Any:
        given = inspect.signature(original).bind_partial(*arguments, **keywords).arguments
        return handler(given, lambda: original(*arguments, **keywords))

    return replacement


class _Governor:
    """Each handler takes a call's arguments by name, and the call itself."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    def handlers(self) -> dict[str, Function]:
        return {
            "get_kernel": self._get,
            "load_kernel": self._get,
            "get_locked_kernel": self._get,
            "has_kernel": self._has,
            "install_kernel": self._install,
            "get_local_kernel": self._get_local,
            "resolve_kernel_tree": self._resolve,
        }

    def _admit(self, request: Request) -> None:
        """Refuses as `kernels` does: on no other error do its callers keep their plain layers."""
        try:
            self._plan.admit_unlocked(request)
        except NotLockedError as error:
            raise FileNotFoundError(str(error)) from None

    def _find(self, request: Request) -> Kernel | None:
        kernel = self._plan.find(request)
        if kernel is None:
            self._admit(request)
            self._plan.note(request)
        return kernel

    def _get(self, given: dict[str, Any], call: Function) -> Any:
        kernel = self._find(_request(given))
        return _let_through(call) if kernel is None else load_kernel(kernel)

    def _install(self, given: dict[str, Any], call: Function) -> Any:
        kernel = self._find(_request(given))
        return _let_through(call) if kernel is None else kernel.build.folder

    def _has(self, given: dict[str, Any], call: Function) -> bool:
        request = _request(given)
        if self._plan.find(request) is not None:
            return True
        if self._plan.strict or not _let_through(call):
            return False
        self._plan.note(request)
        return True

    def _get_local(self, given: dict[str, Any], call: Function) -> Any:
        if self._plan.strict:
            folder = given.get("repo_path")
            raise FileNotFoundError(f"`khub run --strict` does not load the folder `{folder}`")
        return _let_through(call)

    def _resolve(self, given: dict[str, Any], call: Function) -> Any:
        """Reached by locked layer repositories, and for each dependency of an unlocked kernel."""
        wanted = given["kernel"]
        request = Request(
            wanted.repo_id,
            getattr(wanted.version, "version", None),
            getattr(wanted.version, "revision", None),
            given.get("backend"),
        )
        kernel = self._plan.find(request)
        if kernel is not None:
            return _LockedTree(kernel)
        is_dependency = bool(given.get("seen"))
        if is_dependency or not _judged.get():
            self._admit(request)
        if not is_dependency and not _judged.get():
            self._plan.note(request)
        return call()


def _let_through(call: Function) -> Any:
    token = _judged.set(True)
    try:
        return call()
    finally:
        _judged.reset(token)


class _LockedTree:
    """In the place of a resolved tree of kernels: khub has fetched and verified it already."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self.location = SimpleNamespace(variant_path=kernel.build.folder)

    def install(self, **_: object) -> _LockedTree:
        return self

    def load(self) -> ModuleType:
        return load_kernel(self._kernel)

    def validate_metadata(self, validator: object) -> None:
        pass

    def validate_kernel(self, validator: object) -> None:
        pass


def _request(given: dict[str, Any]) -> Request:
    repo = given["repo_id"]
    version, revision = given.get("version"), given.get("revision")
    if given.get("lockfile") is not None:
        version, revision = _asked_in_lockfile(repo, Path(given["lockfile"]))
    return Request(repo, version, revision, given.get("backend"))


def _asked_in_lockfile(repo: str, lockfile: Path) -> tuple[object, str | None]:
    """The version or revision in a `kernels.lock`; the older form has only a commit."""
    entries = json.loads(lockfile.read_bytes()) if lockfile.is_file() else []
    for entry in entries:
        dependency = entry.get("dependency", {})
        if dependency.get("repo-id") == repo:
            return dependency.get("version"), dependency.get("revision")
        if entry.get("repo_id") == repo:
            return None, entry.get("sha")
    return None, None
