"""Finders for `sys.meta_path`."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from collections.abc import Callable, Sequence
from importlib.abc import Loader
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType


class SourceOnlyLoader(SourceFileLoader):
    """Neither reads nor writes bytecode: no digest covers it, and the cache is shared."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


class SubmoduleFinder:
    """Finds a kernel's submodules as usual, but has them loaded from source."""

    def __init__(self, package: str) -> None:
        self._prefix = package + "."

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not name.startswith(self._prefix):
            return None
        spec = PathFinder.find_spec(name, path, target)
        if spec is not None and isinstance(spec.loader, SourceFileLoader):
            spec.loader = SourceOnlyLoader(name, spec.loader.path)
        return spec


class SecondName(Loader):
    """Makes `name.x` the very module `real.x`, which would otherwise run a second time."""

    def __init__(self, name: str, real: str) -> None:
        self._prefix = name + "."
        self._real_prefix = real + "."

    def install(self) -> None:
        sys.meta_path.insert(0, self)
        self._name_loaded_modules()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not name.startswith(self._prefix):
            return None
        real = importlib.util.find_spec(self._real_name(name))
        if real is None:
            return None
        spec = ModuleSpec(name, self, origin=real.origin)
        spec.submodule_search_locations = real.submodule_search_locations
        return spec

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(self._real_name(module.__name__))
        self._name_loaded_modules()

    def _real_name(self, name: str) -> str:
        return self._real_prefix + name.removeprefix(self._prefix)

    def _name_loaded_modules(self) -> None:
        # Importing `name.x` anew would bind `x` in the package, over a function of that name.
        for real, module in list(sys.modules.items()):
            if real.startswith(self._real_prefix):
                sys.modules.setdefault(self._prefix + real.removeprefix(self._real_prefix), module)


def when_imported(name: str, action: Callable[[ModuleType], None]) -> None:
    """Calls `action` with the module: now if it is loaded, else right after it has run."""
    if name in sys.modules:
        action(sys.modules[name])
    else:
        sys.meta_path.insert(0, _Watcher(name, action))


def watched_spec(
    finder: object, name: str, path: Sequence[str] | None, action: Callable[[ModuleType], None]
) -> ModuleSpec | None:
    """What the finders after `finder` find, made to call `action` once the module has run."""
    finders: list[object] = list(sys.meta_path)
    for later in sys.meta_path[finders.index(finder) + 1 :]:
        spec = later.find_spec(name, path) if hasattr(later, "find_spec") else None
        if spec is not None:
            if spec.loader is not None:
                spec.loader = _NotifyingLoader(spec, spec.loader, action)
            return spec
    return None


class _Watcher:
    def __init__(self, name: str, action: Callable[[ModuleType], None]) -> None:
        self._name = name
        self._action = action

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return watched_spec(self, name, path, self._action) if name == self._name else None


class _NotifyingLoader(Loader):
    def __init__(
        self, spec: ModuleSpec, loader: Loader, action: Callable[[ModuleType], None]
    ) -> None:
        self._spec = spec
        self._loader = loader
        self._action = action

    def __getattr__(self, name: str) -> object:
        return getattr(self._loader, name)

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        return self._loader.create_module(spec)

    def exec_module(self, module: ModuleType) -> None:
        self._spec.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        self._action(module)
