"""Living beside Hugging Face's `kernels` package, and without it."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import sys
import threading
from collections.abc import Iterator, Mapping
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

from .hooks import when_imported
from .record import Build

_IMPORTER = "kernels._internals.importer"
_DEPENDENCIES = "kernels._internals.deps"


def import_lock() -> threading.RLock:
    """The lock under which a kernel runs, so that no thread sees it half loaded."""
    # Every link has its own copy of this module, so the lock cannot be one of its globals.
    own = vars(sys).setdefault("_khub_import_lock", threading.RLock())
    lock: threading.RLock = getattr(sys.modules.get(_IMPORTER), "_import_lock", own)
    return lock


def announce(build: Build, module: ModuleType) -> None:
    """Tells `kernels`, now or when it is imported, about a kernel that it did not load itself.

    It reuses a module that it finds under a kernel's id, but only if it has its metadata.
    """

    def register(importer: ModuleType) -> None:
        # A release with other internals, or a build too old for it, has nothing to share.
        with contextlib.suppress(AttributeError, OSError, TypeError, ValueError):
            metadata = importer.Metadata.read_from_file(build.folder / "metadata.json")
            importer._loaded_kernel_metadata.setdefault(module.__name__, metadata)
            loaded = importer.LoadedKernel(metadata, module, _origin(importer, build))
            importer._loaded_kernels.setdefault(build.folder, loaded)

    when_imported(_IMPORTER, register)


def _origin(importer: ModuleType, build: Build) -> object:
    try:
        commit = importlib.import_module("kernels._rust").Oid.from_str(build.commit)
    except ValueError:
        return None
    return importer.RepoInfo(build.repo, commit)


@contextlib.contextmanager
def offering(dependencies: Mapping[str, ModuleType]) -> Iterator[None]:
    """Within it, `kernels.get_kernel_dep` answers with these modules."""
    if not dependencies:
        yield
    elif (real := _real_dependency_support()) is not None:
        with real.use_kernel_deps(dict(dependencies)):
            yield
    else:
        # Only for this long: other code takes an importable `kernels` for the real one.
        displaced = sys.modules.get("kernels")
        sys.modules["kernels"] = _stand_in(dependencies, displaced)
        try:
            yield
        finally:
            del sys.modules["kernels"]
            if displaced is not None:
                sys.modules["kernels"] = displaced


def _real_dependency_support() -> ModuleType | None:
    # `kernels` is also a common name for a project's own package, which must not be run here.
    spec = importlib.util.find_spec("kernels")
    folders = (spec.submodule_search_locations if spec else None) or []
    if any(Path(folder, "_internals", "deps.py").is_file() for folder in folders):
        return importlib.import_module(_DEPENDENCIES)
    return None


def _stand_in(dependencies: Mapping[str, ModuleType], displaced: ModuleType | None) -> ModuleType:
    def get_kernel_dep(repo_id: str) -> ModuleType:
        if repo_id not in dependencies:
            raise RuntimeError(f"`{repo_id}` is not in this kernel's `kernel-depends`")
        return dependencies[repo_id]

    module = importlib.util.module_from_spec(ModuleSpec("kernels", None))
    vars(module).update(vars(displaced) if displaced else {}, get_kernel_dep=get_kernel_dep)
    return module
