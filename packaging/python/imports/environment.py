"""What the standard library and the installed packages offer to an import."""

from __future__ import annotations

import ast
import contextlib
import importlib
import os
import re
import sys

from .files import Files, Location
from .names import Names, last_name, text_of

# Importing these starts a program, opens a browser or prints.
_NEVER_IMPORTED = {
    "antigravity",
    "this",
    "idlelib",
    "turtledemo",
    "test",
    "__hello__",
    "__phello__",
}
_UNREADABLE = (OSError, SyntaxError, ValueError, RecursionError)
# Torch copies names from its compiled core as it starts. These files of it spell all but a few,
# among which only the types `int1` to `uint7` are in common use.
_TORCH_NAME_FILES = ("__init__.py", "functional.py", "_C/__init__.pyi", "_C/_VariableFunctions.pyi")


class Environment:
    def __init__(self, files: Files, path: list[str]) -> None:
        self._files = files
        self._path = path
        self._standard = Files(any_python=False)
        self._names: dict[str, Names | None] = {}
        self._startup: _StartupCode | None = None

    def is_standard(self, top: str) -> bool:
        # This process has nothing but the standard library on its own path.
        if top in sys.builtin_module_names or top == "__main__":
            return True
        return self._standard.find(top, sys.path) is not None

    def find_top(self, top: str) -> Location | None:
        if found := self._files.find(top, self._path):
            return found
        if self._startup is None:
            self._startup = _StartupCode(self._files, self._path)
        return self._startup.find(top)

    def missing_module(self, name: str) -> str | None:
        """The first of `a`, `a.b` and `a.b.c` that cannot be imported."""
        if self.is_standard(name.partition(".")[0]):
            return name if _import_standard(name) is None else None
        found = self._locate(name)
        return found if isinstance(found, str) else None

    def has_name(self, module: str, name: str, seen: frozenset[str] = frozenset()) -> bool:
        """Whether `from module import name` may work. What cannot be read may have any name."""
        if self.is_standard(module.partition(".")[0]):
            real = _import_standard(module)
            return real is True or hasattr(real, name) or bool(_import_standard(f"{module}.{name}"))
        found = self._locate(module)
        if not isinstance(found, Location):
            return True
        if found.folders and self._files.find(name, found.folders):
            return True
        if found.file is None:
            return False
        if module == "torch" and found.folders and not re.match(r"_|u?int\d", name):
            with contextlib.suppress(OSError):
                texts = [self._files.read(f"{found.folders[0]}/{f}") for f in _TORCH_NAME_FILES]
                return any(re.search(rb"%b\b(?<!\w%b)" % (2 * (name.encode(),)), s) for s in texts)
        names = self._names_of(found)
        if names is None or names.makes_names or names.makes_modules or name in names.bound:
            return True
        package = module if found.folders else module.rpartition(".")[0]
        sources = {absolute_name(star.module, star.level, package) for star in names.stars} - seen
        return any(s is None or self.has_name(s, name, seen | {module}) for s in sources)

    def _locate(self, name: str) -> Location | str | None:
        """Its place; or the name that is missing; or None if only running it would tell."""
        top, *parts = name.split(".")
        found, reached = self.find_top(top), top
        for part in parts:
            if found is None:
                break
            parent, reached = found, f"{reached}.{part}"
            found = self._files.find(part, parent.folders)
            if found is None and parent.file is not None:
                names = self._names_of(parent)
                if names is None or names.may_register(part):
                    return None
        return found or reached

    def _names_of(self, found: Location) -> Names | None:
        if found.file is None or not found.is_source or is_khub_stub(found):
            return None
        if found.file not in self._names:
            self._names[found.file] = None
            with contextlib.suppress(*_UNREADABLE):
                source = self._files.read(found.file)
                self._names[found.file] = Names(source, ast.parse(source))
        return self._names[found.file]


def absolute_name(module: str | None, level: int, package: str) -> str | None:
    """None for a relative import that leaves the top-level package."""
    if level == 0:
        return module
    parts = package.split(".") if package else []
    if level > len(parts):
        return None
    return ".".join(parts[: len(parts) - level + 1] + ([module] if module else []))


def is_khub_stub(found: Location) -> bool:
    """Whether it is the package by which khub makes a kernel importable."""
    return any(os.path.isdir(f"{folder}/_khub") for folder in found.folders)


def _import_standard(name: str) -> object:
    """The module; None if there is none; True if it must not be imported to find out."""
    parts = name.split(".")
    if parts[0] in _NEVER_IMPORTED or "__main__" in parts:
        return True
    try:
        return importlib.import_module(name)
    except Exception:
        return None


class _StartupCode:
    """What the lines of code in `.pth` files may add to the path, going by the strings in them."""

    def __init__(self, files: Files, path: list[str]) -> None:
        self._files = files
        self._path = path
        self._folders: list[str] = []
        self._strings: set[str] = set()
        for site in path:
            for name in sorted(files.names_in(site)):
                if name.endswith(".pth") and not name.startswith(".") and name != "khub.pth":
                    with contextlib.suppress(*_UNREADABLE):
                        self._read_lines(site, files.read(f"{site}/{name}"))
        if found := files.find("sitecustomize", path):
            with contextlib.suppress(*_UNREADABLE):
                self._read(ast.parse(files.read(found.file or "")), list(path), follow=True)

    def find(self, top: str) -> Location | None:
        # An import hook names the modules that it serves. What is in them stays unknown.
        hooked = Location("<hook>") if top in self._strings else None
        return self._files.find(top, self._folders) or hooked

    def _read_lines(self, site: str, text: bytes) -> None:
        for line in text.splitlines():
            if line.startswith((b"import ", b"import\t")):
                self._read(ast.parse(line), [site], follow=True)

    def _read(self, tree: ast.Module, bases: list[str], follow: bool) -> None:
        nodes = list(ast.walk(tree))
        imported = [a.name for node in nodes if isinstance(node, ast.Import) for a in node.names]
        imported += [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
        for call in (node for node in nodes if isinstance(node, ast.Call) and node.args):
            if last_name(call.func) in ("__import__", "import_module"):
                imported.append(text_of(call.args[0]))
        for name in imported if follow else []:
            found = Location(None, self._path)
            for part in name.split("."):
                found = self._files.find(part, found.folders) or Location(None)
                bases = [*bases, *found.folders]
            if found.file is not None and found.is_source:
                self._read(ast.parse(self._files.read(found.file)), bases, follow=False)
        constants = [node for node in nodes if isinstance(node, ast.Constant)]
        constants.sort(key=lambda node: (node.lineno, node.col_offset))
        last: list[str] = []
        for text in (node.value for node in constants if isinstance(node.value, str)):
            self._strings.add(text)
            if not text.strip("/."):
                continue
            # A path may be joined from several strings in a row.
            tried = [text] if text.startswith("/") else []
            tried += [f"{base}/{text.strip('/')}" for base in [*bases, *last]]
            last = [folder for folder in tried if os.path.isdir(folder)]
            self._folders += [f for f in last if not os.path.exists(f"{f}/__init__.py")]
