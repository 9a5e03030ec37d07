"""Works out an expression as far as it can be known, and notes the calls that matter."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Callable

from . import values
from .environment import absolute_name
from .modules import CONDITIONAL, LATER, Fault, Frame, Module, Modules
from .names import last_name
from .values import UNKNOWN, External

LIBRARY_NAME = re.compile(r"[\w.+-]\.(so(\.\d+)*|dylib)$")
# The functions that open a library by its path, by their last names.
LOADERS = ("load_library", "load_module", "CDLL", "PyDLL", "LoadLibrary")
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class Function:
    """A function of the package, whose body runs when it is called."""

    def __init__(self, module: Module, node: ast.FunctionDef) -> None:
        self.module = module
        self.node = node


class Expressions:
    def __init__(
        self, modules: Modules, call: Callable[[Function, list[object], Frame], object]
    ) -> None:
        self._modules = modules
        self._call_own = call

    def evaluate(self, node: ast.AST | None, frame: Frame) -> object:
        if node is None:
            return None
        if isinstance(node, ast.Constant):
            if isinstance(node.value, str) and LIBRARY_NAME.search(node.value[-64:]):
                frame.note("named", os.path.basename(node.value))
            return values.bounded(node.value)
        if last_name(node) in ("RTLD_GLOBAL", "RTLD_LAZY"):
            frame.note("uses", last_name(node))
        if isinstance(node, ast.Name):
            if not isinstance(node.ctx, ast.Load):
                frame.values[node.id] = UNKNOWN
                frame.module.absent.pop(node.id, None)
            return frame.values.get(node.id, External(node.id))
        if isinstance(node, ast.Attribute):
            return self._attribute(self.evaluate(node.value, frame), node, frame)
        if isinstance(node, ast.Call):
            return self._call(node, frame)
        if isinstance(node, ast.BoolOp):
            return self._first_that_decides(node, frame)
        if isinstance(node, ast.IfExp):
            test = values.truth(self.evaluate(node.test, frame))
            if test is not None:
                return self.evaluate(node.body if test else node.orelse, frame)
        if isinstance(node, ast.Lambda):
            frame = Frame(frame.module, dict(frame.values), LATER, [])
        elif isinstance(node, (ast.IfExp, *_COMPREHENSIONS)):
            frame = frame.branch(CONDITIONAL)
        if isinstance(node, (ast.BinOp, ast.Compare)):
            return self._combine(node, frame)
        if isinstance(node, ast.Slice):
            bounds = (node.lower, node.upper, node.step)
            return slice(*(self.evaluate(bound, frame) for bound in bounds))
        return _from_parts(node, [self.evaluate(child, frame) for child in _children(node)])

    def _combine(self, node: ast.BinOp | ast.Compare, frame: Frame) -> object:
        operands = [self.evaluate(child, frame) for child in _children(node)]
        sign = node.op if isinstance(node, ast.BinOp) else node.ops[0]
        return values.combine(sign, *operands) if len(operands) == 2 else UNKNOWN

    def _first_that_decides(self, node: ast.BoolOp, frame: Frame) -> object:
        value, is_known = UNKNOWN, True
        for operand in node.values:
            value = self.evaluate(operand, frame if is_known else frame.branch(CONDITIONAL))
            if values.truth(value) == isinstance(node.op, ast.Or):
                break
            is_known &= values.truth(value) is not None
        return value if is_known else UNKNOWN

    def _attribute(self, base: object, node: ast.Attribute, frame: Frame) -> object:
        frame.use(node.value)
        if isinstance(base, Module):
            if not isinstance(node.ctx, ast.Load):
                base.values[node.attr] = UNKNOWN
            return base.values.get(node.attr, UNKNOWN)
        if isinstance(base, External):
            if isinstance(node.ctx, ast.Load) and last_name(node.value) in frame.values:
                self._modules.read_attribute(base.name, node.attr, frame)
            return values.external(f"{base.name}.{node.attr}", self._modules.is_this_python)
        return values.attribute(base, node.attr)

    def _call(self, node: ast.Call, frame: Frame) -> object:
        base, last = UNKNOWN, ""
        if isinstance(node.func, ast.Attribute):
            base, last = self.evaluate(node.func.value, frame), node.func.attr
            function = self._attribute(base, node.func, frame)
        else:
            frame.use(node.func)
            function = self.evaluate(node.func, frame)
        arguments = [self.evaluate(argument, frame) for argument in node.args]
        keywords = {each.arg: self.evaluate(each.value, frame) for each in node.keywords}
        if isinstance(function, Function):
            is_spread = any(isinstance(argument, ast.Starred) for argument in node.args)
            return self._call_own(function, [] if is_spread else arguments, frame)
        if isinstance(function, External):
            return self.call_external(function.name, arguments, keywords, frame)
        return values.call_method(base, last, arguments)

    def call_external(
        self, name: str, arguments: list[object], keywords: dict[str | None, object], frame: Frame
    ) -> object:
        def argument(index: int, keyword: str) -> str:
            value = arguments[index] if index < len(arguments) else keywords.get(keyword)
            return value if isinstance(value, str) else ""

        last = name.rpartition(".")[2]
        if last in LOADERS:
            if name.startswith("ctypes."):
                frame.note("uses", "ctypes")
            self._load(argument(0, "path") or argument(0, "name"), frame)
        elif name in ("importlib.import_module", "__import__") and argument(0, "name"):
            target = argument(0, "name").lstrip(".")
            level = len(argument(0, "name")) - len(target)
            module = absolute_name(target, level, argument(1, "package"))
            if module and (name != "__import__" or len(arguments) + len(keywords) == 1):
                imported = self._modules.import_module(module, frame)
                return UNKNOWN if name == "__import__" else imported
        elif name == "importlib.util.find_spec" and argument(0, "name").isidentifier():
            return None if self._modules.is_absent(argument(0, "name"), frame) else UNKNOWN
        elif name == "sys.exit":
            frame.raises("SystemExit", SystemExit, argument(0, ""))
        elif name == "torch.library.Library" and argument(1, "kind") == "DEF":
            frame.note("defines", argument(0, "ns"))
        elif name == "torch.library.define" and "::" in argument(0, "qualname"):
            frame.note("defines", argument(0, "qualname"))
        elif name == "getattr" and arguments and isinstance(arguments[0], External):
            if len(arguments) == 2 and argument(1, ""):
                return External(f"{arguments[0].name}.{argument(1, '')}")
        elif (name.startswith("triton.") and last == "jit") or name == "helion.kernel":
            frame.note("uses", "triton.jit")
        return values.call_function(name, arguments)

    def _load(self, path: str, frame: Frame) -> None:
        path = os.path.normpath(path) if path else ""
        frame.note("load", path)
        folders = [folder for root in self._modules.roots for folder in root.location.folders]
        is_own = any(path.startswith(folder + "/") for folder in folders)
        if is_own and LIBRARY_NAME.search(path) and not os.path.exists(path):
            frame.fail(Fault("library", path, OSError, True))


def _children(node: ast.AST) -> list[ast.AST]:
    parts = (ast.expr, ast.comprehension, ast.keyword)
    children = [child for child in ast.iter_child_nodes(node) if isinstance(child, parts)]
    # A comprehension binds its variables before it uses them.
    return sorted(children, key=lambda child: not isinstance(child, ast.comprehension))


def _from_parts(node: ast.AST, parts: list[object]) -> object:
    if isinstance(node, ast.Subscript) and len(parts) == 2:
        return values.item(*parts)
    if not all(map(values.is_plain, parts)):
        return UNKNOWN
    if isinstance(node, ast.Tuple) and not any(isinstance(part, tuple) for part in parts):
        return tuple(parts)
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        return not parts[0]
    if isinstance(node, ast.FormattedValue) and node.conversion == -1 and len(parts) == 1:
        return str(parts[0])
    if isinstance(node, ast.JoinedStr):
        return values.bounded("".join(map(str, parts)))
    return UNKNOWN
