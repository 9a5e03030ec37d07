"""Which names a module's source gives it."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)

_MAKES_NAMES = re.compile(
    rb"\bglobals\(\)|\bexec\(|modules(\[|\.get\()__name__|import_module\(__name__|global_enum"
)
_MAKES_MODULES = re.compile(rb"\bmeta_path\b|\b__path__\s*(\+?=|\.append|\.insert|\.extend)")
_EVERY_MODULE_HAS = "__name__ __doc__ __file__ __path__ __package__ __spec__ __loader__ __dict__"


class Names:
    def __init__(self, source: bytes, tree: ast.Module) -> None:
        self.bound = set(_EVERY_MODULE_HAS.split())
        # What a function may rebind at any time.
        self.shared: set[str] = set()
        self.stars: list[ast.ImportFrom] = []
        self.strings: set[str] = set()
        # Whether running it may give names, or submodules, that no statement shows.
        self.makes_names = bool(_MAKES_NAMES.search(source))
        self.makes_modules = bool(_MAKES_MODULES.search(source))
        self._knows_modules = b"modules" in source

        for node in _outside_definitions(tree):
            self._note(node)
        if b"global " in source:
            for statement in statements_in(tree):
                if isinstance(statement, ast.Global):
                    self.shared.update(statement.names)
        self.bound |= self.shared
        self.makes_names |= "__getattr__" in self.bound
        # What `import *` asks for, if one list of strings is all that is said of `__all__`.
        self.public = _listed_public_names(tree) if source.count(b"__all__") == 1 else []

    def may_register(self, submodule: str) -> bool:
        """Whether running it may put a submodule that has no file in `sys.modules`."""
        is_named = submodule in self.bound or submodule in self.strings
        return self.makes_modules or (self._knows_modules and is_named)

    def _note(self, node: ast.AST) -> None:
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            self.bound.add(node.id)
        elif isinstance(node, (*FUNCTIONS, ast.ClassDef)):
            self.bound.add(node.name)
        elif isinstance(node, ast.ImportFrom) and node.names[0].name == "*":
            self.stars.append(node)
        elif isinstance(node, ast.alias):
            self.bound.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            self.strings.add(node.value.rpartition(".")[2])
        elif isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
            if last_name(node.value) == "modules":
                self.makes_names = self.makes_modules = True
        elif isinstance(node, ast.Call):
            function = last_name(node.func)
            # A function that is told the module's name may fill the module.
            is_told = any(isinstance(a, ast.Name) and a.id == "__name__" for a in node.args)
            self.makes_names |= is_told and "log" not in function.lower()
            self.makes_names |= function in ("vars", "locals") and not node.args


def last_name(node: ast.AST | None) -> str:
    """`c` for `a.b.c`."""
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


def text_of(node: ast.AST | None) -> str:
    """Empty for anything but a string literal."""
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


def _listed_public_names(tree: ast.Module) -> list[str]:
    for node in tree.body:
        if isinstance(node, ast.Assign) and last_name(node.targets[0]) == "__all__":
            return list(filter(None, map(text_of, getattr(node.value, "elts", []))))
    return []


def statements_in(node: ast.AST) -> Iterator[ast.AST]:
    """At any depth. This is much quicker than `ast.walk`, which visits every expression too."""
    pending = [node]
    while pending:
        yield (node := pending.pop())
        for field in ("body", "orelse", "finalbody", "handlers", "cases"):
            pending.extend(getattr(node, field, ()))


def _outside_definitions(tree: ast.Module) -> Iterator[ast.AST]:
    pending: list[ast.AST] = [tree]
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, (*FUNCTIONS, ast.ClassDef, ast.Lambda)):
            pending.extend(ast.iter_child_nodes(node))
