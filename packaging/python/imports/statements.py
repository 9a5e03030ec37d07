"""Goes through a module's statements in the order in which an import would run them."""

from __future__ import annotations

import ast
import builtins
import re

from .environment import Environment, absolute_name
from .expressions import LOADERS, Expressions, Function
from .files import Files
from .modules import ALWAYS, CAUGHT, CONDITIONAL, LATER, Fault, Frame, Module, Modules
from .names import FUNCTIONS, last_name, statements_in, text_of
from .values import UNKNOWN, External, is_plain, truth

_MAX_CALLS = 5000
_MAX_CALL_DEPTH = 6
_MAY_LOAD = re.compile("|".join([r"\.so\b", "import_module", "RTLD_", *LOADERS]).encode())
# Context managers that let every exception through.
_TRANSPARENT = ("catch_warnings", "no_grad", "open", "nullcontext")
# Decorators that let the first call through.
_CACHES = {"cache", "lru_cache"}


class _Stop(Exception):
    """A `return` that is sure to run."""

    def __init__(self, value: object) -> None:
        self.value = value


class Statements:
    def __init__(self, files: Files, environment: Environment, is_this_python: bool) -> None:
        self.modules = Modules(files, environment, is_this_python, self._run_module)
        self._expressions = Expressions(self.modules, self._call)
        self._evaluate = self._expressions.evaluate
        self._calls = 0
        self._depth = 0
        self._bodies: dict[Module, list[ast.AST]] = {}

    def _run_module(self, module: Module, tree: ast.Module) -> None:
        module.values.update(
            __name__=module.name,
            __package__=module.package,
            __file__=module.location.file,
            __path__=tuple(module.location.folders),
        )
        module.values.update(dict.fromkeys(["__doc__", "__spec__", "__loader__"], UNKNOWN))
        depth, self._depth = self._depth, 0
        self._block(tree.body, Frame(module, module.values, ALWAYS, module.faults))
        self._depth = depth
        # Reading every expression of every function is slow, and rarely tells anything.
        is_thorough = _MAY_LOAD.search(module.source)
        for function in self._bodies.pop(module, []):
            frame = Frame(module, dict(module.values), LATER, [])
            for node in statements_in(function):
                is_simple = isinstance(node, ast.stmt) and not hasattr(node, "body")
                if isinstance(node, FUNCTIONS):
                    self._decorate(node, frame)
                elif isinstance(node, (ast.Import, ast.ImportFrom)) or (is_thorough and is_simple):
                    self._statement(node, frame)

    def _block(self, body: list[ast.stmt], frame: Frame) -> None:
        for node in body:
            self._statement(node, frame)
            if self._depth and any(isinstance(each, ast.Return) for each in _own_statements(node)):
                frame = frame.branch(CONDITIONAL)

    def _statement(self, node: ast.AST, frame: Frame) -> None:
        frame.line = getattr(node, "lineno", frame.line)
        if isinstance(node, ast.Import):
            self._import(node, frame)
        elif isinstance(node, ast.ImportFrom):
            self._import_from(node, frame)
        elif isinstance(node, (ast.Assign, ast.AnnAssign)):
            self._assign(node, frame)
        elif isinstance(node, FUNCTIONS):
            self._define(node, frame)
        elif isinstance(node, ast.ClassDef):
            for base in node.bases:
                self._evaluate(base, frame)
            self._decorate(node, frame)
            self._block(node.body, Frame(frame.module, dict(frame.values), frame.reach, frame.sink))
            self._bind(node.name, UNKNOWN, frame)
        elif isinstance(node, ast.If):
            test = truth(self._evaluate(node.test, frame))
            if test is None:
                self._block(node.body + node.orelse, frame.branch(CONDITIONAL))
            else:
                self._block(node.body if test else node.orelse, frame)
        elif isinstance(node, ast.Try):
            self._try(node, frame)
        elif isinstance(node, ast.With):
            self._with(node, frame)
        elif isinstance(node, ast.Raise):
            self._raise(node, frame)
        elif isinstance(node, ast.Assert):
            if truth(self._evaluate(node.test, frame)) is False:
                frame.raises("AssertionError", AssertionError, text_of(node.msg))
        elif isinstance(node, ast.Return):
            value = self._evaluate(node.value, frame)
            if frame.runs:
                raise _Stop(value if frame.reach == ALWAYS else UNKNOWN)
        elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
            self._other(node, frame)

    def _other(self, node: ast.AST, frame: Frame) -> None:
        """A loop, a `match` or the like: its head runs, and its body may."""
        if isinstance(node, (ast.For, ast.While)):
            # A later turn of the loop sees what an earlier one assigned.
            for each in ast.walk(node):
                if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store):
                    frame.values[each.id] = UNKNOWN
        if isinstance(captured := getattr(node, "name", None), str):
            frame.values[captured] = UNKNOWN
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.expr):
                self._evaluate(child, frame)
            else:
                self._statement(child, frame.branch(CONDITIONAL))

    def _bind(self, name: str, value: object, frame: Frame) -> None:
        names = frame.module.names
        if value is not None:
            frame.module.absent.pop(name, None)
        if names is not None and name in names.shared:
            frame.module.values[name] = value = UNKNOWN
        # `except ImportError: triton = None` does not change what the name is used for.
        if not frame.runs and value is None and isinstance(frame.values.get(name), External):
            return
        # Where the statement may not run, only a name for another package's object stays useful.
        is_useful = frame.runs or (isinstance(value, External) and not value.name.startswith("sys"))
        frame.values[name] = value if is_useful or frame.reach == LATER else UNKNOWN

    def _assign(self, node: ast.Assign | ast.AnnAssign, frame: Frame) -> None:
        if node.value is None:
            return
        value = self._evaluate(node.value, frame)
        if isinstance(value, External) and re.fullmatch(r"torch\.ops\.\w+", value.name):
            frame.note("operations", value.name.rpartition(".")[2])
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            if isinstance(target, ast.Name):
                self._bind(target.id, value, frame)
            else:
                self._evaluate(target, frame)

    def _import(self, node: ast.Import, frame: Frame) -> None:
        for alias in node.names:
            value = self.modules.import_module(alias.name, frame)
            top = alias.name.partition(".")[0]
            if alias.asname is None and value is not UNKNOWN:
                value = self.modules.by_name.get(top) or External(top)
            self._bind(alias.asname or top, value, frame)

    def _import_from(self, node: ast.ImportFrom, frame: Frame) -> None:
        name = absolute_name(node.module, node.level, frame.module.package)
        if name is None:
            frame.fail(Fault("beyond", "." * node.level + (node.module or ""), ImportError, True))
        faults = len(frame.sink)
        source = UNKNOWN if name is None else self.modules.import_module(name, frame)
        # The names of a module that failed are unknown, and their absence is no further fault.
        lookup = frame if len(frame.sink) == faults else frame.branch(frame.reach)
        for alias in node.names:
            if alias.name == "*":
                done = source if isinstance(source, Module) and not source.is_running else None
                for each in done.names.public if done and done.names else []:
                    self.modules.import_name(source, name or "", each, lookup)
                self._import_star(source, frame)
            else:
                value = self.modules.import_name(source, name or "", alias.name, lookup)
                self._bind(alias.asname or alias.name, value, frame)

    def _import_star(self, source: object, frame: Frame) -> None:
        frame.module.absent.clear()
        if isinstance(source, Module) and source.names is not None:
            frame.module.has_foreign_star |= source.has_foreign_star or source.names.makes_names
            # `__all__` may name submodules, which the star then imports.
            names = [*source.values, *source.names.strings, *source.names.shared]
        else:
            frame.module.has_foreign_star = True
            names = [name for name, value in frame.values.items() if is_plain(value)]
        frame.values.update((name, UNKNOWN) for name in names if not name.startswith("__"))
        frame.values.update((name, UNKNOWN) for name in names if name not in frame.values)

    def _decorate(
        self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef, frame: Frame
    ) -> None:
        for decorator in node.decorator_list:
            frame.line = decorator.lineno
            frame.use(decorator)
            if isinstance(value := self._evaluate(decorator, frame), External):
                self._expressions.call_external(value.name, [], {}, frame)

    def _define(self, node: ast.FunctionDef | ast.AsyncFunctionDef, frame: Frame) -> None:
        self._decorate(node, frame)
        if not self._depth:
            self._bodies.setdefault(frame.module, []).append(node)
        value: object = UNKNOWN
        is_global = frame.values is frame.module.values
        decorators = {last_name(getattr(each, "func", each)) for each in node.decorator_list}
        if isinstance(node, ast.FunctionDef) and is_global and decorators <= _CACHES:
            value = Function(frame.module, node)
        self._bind(node.name, value, frame)

    def _call(self, function: Function, arguments: list[object], caller: Frame) -> object:
        node, module = function.node, function.module
        self._calls += caller.reach != LATER
        if caller.reach == LATER or self._calls > _MAX_CALLS or self._depth == _MAX_CALL_DEPTH:
            return UNKNOWN
        scope = dict(module.values)
        for each in ast.walk(node):
            if isinstance(each, (ast.Yield, ast.YieldFrom)):
                return UNKNOWN
            if isinstance(each, ast.arg):
                scope[each.arg] = UNKNOWN
        scope.update(zip((each.arg for each in node.args.posonlyargs + node.args.args), arguments))
        # What the body imports and loads counts for the module that calls it.
        own = module.imports, module.events
        module.imports, module.events = caller.module.imports, caller.module.events
        self._depth += 1
        try:
            self._block(node.body, Frame(module, scope, caller.reach, caller.sink))
        except _Stop as stop:
            return stop.value
        finally:
            self._depth -= 1
            module.imports, module.events = own
        return UNKNOWN

    def _raise(self, node: ast.Raise, frame: Frame) -> None:
        call = node.exc if isinstance(node.exc, ast.Call) else None
        name = last_name(call.func if call else node.exc)
        message = text_of(call.args[0]) if call and call.args else ""
        frame.raises(name or "an error", _exception(name) or BaseException, message)

    def _guarded(self, body: list[ast.stmt], frame: Frame, hides: bool) -> list[Fault]:
        """Runs statements whose first fault may be caught, and returns their faults."""
        faults: list[Fault] = []
        inner = frame.branch(CAUGHT if hides else ALWAYS, faults)
        for node in body:
            if faults or (node is not body[0] and inner.runs and _may_return(body, node)):
                inner = inner.branch(CONDITIONAL)
            has_failed = bool(faults)
            new = [name for name in _imported_names(node) if frame.values.get(name) is None]
            try:
                self._statement(node, inner)
            except _Stop:
                if not hides and not faults:
                    raise
                inner = inner.branch(CONDITIONAL)
            if faults and frame.runs and frame.values is frame.module.values:
                self._note_absent(new, faults[0], frame, has_failed)
        return faults

    def _note_absent(self, names: list[str], cause: Fault, frame: Frame, are_skipped: bool) -> None:
        own = frame.module.names
        if cause.kind not in ("package", "module", "name") or own is None or own.makes_names:
            return
        for name in set(names) - own.shared:
            if are_skipped or frame.values.get(name) is UNKNOWN:
                frame.module.absent[name] = cause

    def _try(self, node: ast.Try, frame: Frame) -> None:
        def handler_of(error: type[BaseException]) -> ast.ExceptHandler | None:
            return next((each for each in node.handlers if _catches(each.type, error)), None)

        def hides(error: type[BaseException]) -> bool:
            handler = handler_of(error)
            return handler is not None and not isinstance(handler.body[-1], ast.Raise)

        is_hidden = hides(ImportError) or hides(OSError)
        faults = self._guarded(node.body, frame, is_hidden)
        taken = handler_of(faults[0].error) if faults and faults[0].kind != "unread" else None
        for handler in node.handlers:
            if handler.name:
                frame.values[handler.name] = UNKNOWN
            if handler is not taken:
                self._block(handler.body, frame.branch(CONDITIONAL))
        if taken is None:
            frame.sink += (
                faults if not (is_hidden and faults and faults[0].kind == "unread") else []
            )
            # Installed packages are taken to import, as everywhere else.
            succeeds = (
                self.modules.is_this_python
                and not faults
                and all(
                    isinstance(each, ast.Import) and not self._imports_own(each)
                    for each in node.body
                )
            )
            self._block(node.orelse, frame if succeeds else frame.branch(CONDITIONAL))
        else:
            further: list[Fault] = []
            self._block(taken.body, frame.branch(ALWAYS, further))
            # If the way out fails too, curing either one is enough.
            for fault in further:
                fault.is_certain &= faults[0].is_certain
            if further:
                frame.sink += [faults[0], *(fault for fault in further if fault.kind != "raise")]
        self._block(node.finalbody, frame)

    def _imports_own(self, node: ast.Import) -> bool:
        return any(alias.name.partition(".")[0] in self.modules.by_name for alias in node.names)

    def _with(self, node: ast.With, frame: Frame) -> None:
        for item in node.items:
            self._evaluate(item.context_expr, frame)
            self._evaluate(item.optional_vars, frame)
        calls = [item.context_expr for item in node.items]
        if all(isinstance(c, ast.Call) and last_name(c.func) in _TRANSPARENT for c in calls):
            self._block(node.body, frame)
            return
        faults = self._guarded(node.body, frame, hides=True)
        only = calls[0]
        is_suppress = isinstance(only, ast.Call) and last_name(only.func) == "suppress"
        if faults and len(calls) == 1 and isinstance(only, ast.Call) and is_suppress:
            frame.sink += [] if any(_catches(a, faults[0].error) for a in only.args) else faults
        for each in ast.walk(node):
            if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store):
                frame.values[each.id] = UNKNOWN


def _own_statements(node: ast.AST) -> list[ast.AST]:
    return [] if isinstance(node, FUNCTIONS) else list(statements_in(node))


def _imported_names(node: ast.AST) -> list[str]:
    aliases = node.names if isinstance(node, (ast.Import, ast.ImportFrom)) else []
    return [alias.asname or alias.name.partition(".")[0] for alias in aliases]


def _may_return(body: list[ast.stmt], node: ast.stmt) -> bool:
    """Whether the statement before `node` may leave the function."""
    before = body[body.index(node) - 1]
    return any(isinstance(each, ast.Return) for each in _own_statements(before))


def _exception(name: str) -> type[BaseException] | None:
    found = getattr(builtins, name, None)
    return found if isinstance(found, type) and issubclass(found, BaseException) else None


def _catches(caught: ast.expr | None, error: type[BaseException]) -> bool:
    """A class that is not built in may be any."""
    if isinstance(caught, ast.Tuple):
        return any(_catches(each, error) for each in caught.elts)
    known = _exception(last_name(caught))
    return known is None or error is BaseException or issubclass(error, known)
