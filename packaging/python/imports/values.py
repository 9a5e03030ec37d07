"""The few values that can be known without running anything: constants, paths, the Python."""

from __future__ import annotations

import ast
import operator
import os
import sys
from collections.abc import Callable

UNKNOWN = object()


class External:
    """Something from another package, by its dotted name."""

    def __init__(self, name: str) -> None:
        self.name = name


class Path(str):
    """A `pathlib.Path`."""


_THIS_PYTHON = {
    "sys.version_info": tuple(sys.version_info),
    "sys.platform": sys.platform,
    "os.name": os.name,
}
_PATH_FUNCTIONS: dict[str, Callable[..., str]] = {
    "os.path.join": os.path.join,
    "os.path.dirname": os.path.dirname,
    "os.path.normpath": os.path.normpath,
    "os.path.abspath": str,
    "os.path.realpath": str,
    "os.fspath": str,
    "str": str,
    "pathlib.Path": lambda *parts: Path(os.path.join(*parts)),
}
_OPERATORS: dict[type, Callable[..., object]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
    ast.Add: operator.add,
}
_MAX_LENGTH = 4096


def is_plain(value: object) -> bool:
    return value is None or isinstance(value, (str, int, tuple))


def truth(value: object) -> bool | None:
    return bool(value) if is_plain(value) else None


def external(name: str, is_this_python: bool) -> object:
    if name.endswith(".TYPE_CHECKING"):
        return False
    return _THIS_PYTHON[name] if is_this_python and name in _THIS_PYTHON else External(name)


def attribute(value: object, name: str) -> object:
    if isinstance(value, Path) and name == "parent":
        return Path(os.path.dirname(value))
    if isinstance(value, Path) and name == "parents":
        parts = value.split("/")
        return tuple(Path("/".join(parts[:end])) for end in range(len(parts) - 1, 0, -1))
    if value == _THIS_PYTHON["sys.version_info"] and name in ("major", "minor"):
        return getattr(sys.version_info, name)
    return UNKNOWN


def item(value: object, index: object) -> object:
    if isinstance(value, tuple) and isinstance(index, (int, slice)):
        try:
            return value[index]
        except (IndexError, TypeError, ValueError):
            pass
    return UNKNOWN


def combine(sign: ast.AST, left: object, right: object) -> object:
    if not is_plain(left) or not is_plain(right):
        return UNKNOWN
    if isinstance(sign, ast.Div) and isinstance(left, Path) and isinstance(right, str):
        return bounded(Path(os.path.join(left, right)))
    if isinstance(sign, (ast.Is, ast.IsNot)) and right is None:
        return (left is None) == isinstance(sign, ast.Is)
    try:
        return bounded(_OPERATORS[type(sign)](left, right))
    except (KeyError, TypeError):
        return UNKNOWN


def bounded(value: object) -> object:
    """A source could double a string on every line."""
    return UNKNOWN if isinstance(value, (str, tuple)) and len(value) > _MAX_LENGTH else value


def call_function(name: str, arguments: list[object]) -> object:
    if name in _PATH_FUNCTIONS and arguments and all(isinstance(a, str) for a in arguments):
        try:
            return bounded(_PATH_FUNCTIONS[name](*arguments))
        except TypeError:
            pass
    return UNKNOWN


def call_method(value: object, name: str, arguments: list[object]) -> object:
    texts = [argument for argument in arguments if isinstance(argument, str)]
    if not isinstance(value, str) or len(texts) != len(arguments):
        return UNKNOWN
    if not isinstance(value, Path):
        return value.startswith(texts[0]) if name == "startswith" and texts else UNKNOWN
    if name in ("resolve", "absolute", "joinpath"):
        return bounded(Path(os.path.join(value, *texts)))
    if name == "with_name":
        return Path(os.path.join(os.path.dirname(value), *texts))
    return str(value) if name == "as_posix" else UNKNOWN
