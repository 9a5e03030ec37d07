"""Runs a build's Python code, once in a process."""

from __future__ import annotations

import contextlib
import fcntl
import importlib
import importlib.util
import json
import os
import re
import sys
import zlib
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from . import frameworks, kernels_package
from .hooks import SourceOnlyLoader, SubmoduleFinder
from .record import Build, Kernel


def load_kernel(kernel: Kernel) -> ModuleType:
    with kernels_package.import_lock():
        return _load(kernel, kernel.build)


def _load(kernel: Kernel, build: Build) -> ModuleType:
    if not build.folder.is_dir():
        raise kernel.broken(f"the files of `{build}` are gone from `{build.folder}`")
    try:
        metadata = _read_metadata(build.folder)
    except (OSError, ValueError) as error:
        raise kernel.broken(f"cannot read the `metadata.json` of `{build}`: {error}") from error
    name = _module_name(build, metadata)
    if name in sys.modules:
        return _already_loaded(build, name, metadata)

    change = frameworks.find_change(build.framework)
    if change is not None and change.rules_out_build:
        raise kernel.broken(f"`{build}` ({build.variant}) {change.text}")
    spec = _find_spec(build, name, metadata)
    if spec is None:
        raise kernel.broken(f"`{build}` has no `__init__.py` in `{build.folder}`")
    _hold(build.folder)
    try:
        return _run(kernel, build, spec)
    except Exception as error:
        if change is None:
            raise
        raise kernel.broken(f"`{build}` {change.text}, and does not load: {error}") from error


def _run(kernel: Kernel, build: Build, spec: ModuleSpec) -> ModuleType:
    assert spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    finder = SubmoduleFinder(spec.name)
    # Before its dependencies load, so that a cycle ends here, as it does among Python's modules.
    sys.modules[spec.name] = module
    sys.meta_path.insert(0, finder)
    try:
        dependencies = {
            repo: _load(kernel, kernel.builds[folder]) for repo, folder in build.depends.items()
        }
        _preload(build)
        with kernels_package.offering(dependencies):
            spec.loader.exec_module(module)
    except BaseException:
        sys.modules.pop(spec.name, None)
        sys.meta_path.remove(finder)
        raise
    kernels_package.announce(build, sys.modules[spec.name])
    return sys.modules[spec.name]


def _hold(folder: Path) -> None:
    """Keeps khub from removing the folder until this process ends: kernels import files late."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        if descriptor < os.sysconf("SC_OPEN_MAX") // 2:
            fcntl.flock(descriptor, fcntl.LOCK_SH)
        else:  # The program needs descriptors too.
            os.close(descriptor)


def _read_metadata(folder: Path) -> dict[str, Any]:
    path = folder / "metadata.json"
    if not os.path.lexists(path):
        return {}
    metadata = json.loads(path.read_bytes())
    if not isinstance(metadata, dict):
        raise ValueError("it is not a JSON object")
    return metadata


def _module_name(build: Build, metadata: dict[str, Any]) -> str:
    """The build's id, under which `kernels` loads it too; old builds have none."""
    name = metadata.get("id")
    if isinstance(name, str) and re.fullmatch(r"[\w-]+", name):
        return name
    stem = re.sub(r"\W", "_", build.python_name)
    return f"_{stem}_{zlib.crc32(os.fsencode(build.stored_at)):08x}"


def _already_loaded(build: Build, name: str, metadata: dict[str, Any]) -> ModuleType:
    module = sys.modules[name]
    file = Path(getattr(module, "__file__", None) or "")
    for folder in list(file.parents)[:2]:
        other = _read_metadata(folder)
        same_id = other.get("id") == metadata.get("id")
        if folder == build.folder or (same_id and other.get("digest") == metadata.get("digest")):
            return module
    raise ImportError(
        f"cannot load `{build}`: its id `{name}` is taken by different code, from `{file}`"
    )


def _find_spec(build: Build, name: str, metadata: dict[str, Any]) -> ModuleSpec | None:
    if metadata.get("build-layout") == "zip":
        archive = build.folder / f"{name}.zip"
        loader = _ArchiveLoader(name, str(archive / "__init__.py"))
        # Libraries cannot be loaded from an archive, so they lie beside it.
        return _package_spec(loader, build.folder, archive) if archive.is_file() else None

    own_name = str(metadata.get("name") or build.python_name).replace("-", "_")
    # The oldest builds keep their code one level down; a fork's folder has the original's name.
    nested = sorted(path.parent for path in build.folder.glob("*/__init__.py"))
    named = [folder for folder in nested if folder.name in (own_name, build.python_name)]
    for folder in [build.folder, *named, *(nested if len(nested) == 1 else [])]:
        if (folder / "__init__.py").is_file():
            return _package_spec(SourceOnlyLoader(name, str(folder / "__init__.py")), folder)
    return None


def _package_spec(loader: SourceOnlyLoader, *folders: Path) -> ModuleSpec | None:
    return importlib.util.spec_from_file_location(
        loader.name, loader.path, loader=loader, submodule_search_locations=list(map(str, folders))
    )


class _ArchiveLoader(SourceOnlyLoader):
    """For an `__init__.py` at the root of a zip file."""

    def get_data(self, path: str) -> bytes:
        import zipimport

        return zipimport.zipimporter(os.path.dirname(self.path)).get_data(path)

    def get_resource_reader(self, name: str | None = None) -> Any:
        return self

    def files(self) -> Any:
        import zipfile

        return zipfile.Path(os.path.dirname(self.path))


def _preload(build: Build) -> None:
    if not build.preload:
        return
    import ctypes

    # Torch brings its own copies of the vendor's libraries, and those must be the ones in use.
    if build.framework is not None and build.framework["rule"] != "any":
        importlib.import_module(build.framework["package"])
    for library in build.preload:
        # If it is really missing, the kernel's own library fails with the loader's message.
        with contextlib.suppress(OSError):
            ctypes.CDLL(library)
