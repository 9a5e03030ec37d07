"""Reads folders and sources, also inside a zip file, and remembers what it looked at."""

from __future__ import annotations

import contextlib
import os
from importlib.machinery import EXTENSION_SUFFIXES

MAX_SOURCE_BYTES = 2 << 20


class Location:
    """Where a module is. A namespace package has no file, and a plain module no folders."""

    def __init__(self, file: str | None, folders: list[str] | None = None) -> None:
        self.file = file
        self.folders = folders or []

    @property
    def is_source(self) -> bool:
        return self.file is not None and self.file.endswith(".py")

    @property
    def is_library(self) -> bool:
        return self.file is not None and self.file.endswith(".so")


class Files:
    def __init__(self, any_python: bool) -> None:
        """With `any_python`, an extension module counts whichever Python it is named for."""
        self._any_python = any_python
        self._listings: dict[str, set[str]] = {}
        self._members: dict[str, tuple[str, str]] = {}
        self.consulted: set[str] = set()

    def mount(self, archive: str) -> None:
        """From now on, the zip file reads as a folder; a damaged one as an empty folder."""
        import zipfile

        with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(archive) as opened:
            for member in opened.namelist():
                path = archive
                for part in member.rstrip("/").split("/"):
                    self._listings.setdefault(path, set()).add(part)
                    path = f"{path}/{part}"
                self._members[path] = (archive, member)

    def names_in(self, folder: str) -> set[str]:
        if folder not in self._listings:
            try:
                self._listings[folder] = set(os.listdir(folder))
            except (OSError, ValueError):
                self._listings[folder] = set()
        return self._listings[folder]

    def read(self, path: str) -> bytes:
        if path in self._members:
            import zipfile

            archive, member = self._members[path]
            with zipfile.ZipFile(archive) as opened, opened.open(member) as stream:
                source = stream.read(MAX_SOURCE_BYTES + 1)
        elif os.path.isfile(path):
            self.consulted.add(path)
            with open(path, "rb") as file:
                source = file.read(MAX_SOURCE_BYTES + 1)
        else:
            raise OSError("it is not a file")
        if len(source) > MAX_SOURCE_BYTES:
            raise OSError(f"it is over {MAX_SOURCE_BYTES >> 20} MiB")
        return source

    def find(self, name: str, folders: list[str]) -> Location | None:
        """As Python's own path finder: a package, else a module, else a namespace package."""
        portions = []
        for folder in folders:
            package = f"{folder}/{name}"
            inside = self.names_in(package) if name in self.names_in(folder) else set()
            init = self._module_file("__init__", package) if inside else None
            file = init or self._module_file(name, folder)
            if file:
                self.consulted.add(file)
                return Location(file, [package] if init else [])
            # A folder with only bytecode is what an uninstaller left behind.
            if inside - {"__pycache__"}:
                portions.append(package)
                self.consulted.add(f"{package}/__init__.py")
            else:
                self.consulted.update([package, f"{package}.py", package + EXTENSION_SUFFIXES[0]])
        return Location(None, portions) if portions else None

    def libraries_named(self, name: str, folder: str) -> list[str]:
        """The extension modules of this name, for any Python."""
        found = (file for file in self.names_in(folder) if file.endswith(".so"))
        return sorted(f"{folder}/{file}" for file in found if file.startswith(name + "."))

    def _module_file(self, name: str, folder: str) -> str | None:
        if self._any_python and (libraries := self.libraries_named(name, folder)):
            return libraries[0]
        for suffix in [*EXTENSION_SUFFIXES, ".py", ".pyc"]:
            if name + suffix in self.names_in(folder):
                return f"{folder}/{name}{suffix}"
        return None
