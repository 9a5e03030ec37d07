"""The modules of the traced package, and what an import statement among them meets."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Callable

from .environment import Environment, is_khub_stub
from .files import Files, Location
from .names import Names
from .values import UNKNOWN, external

# How surely an import runs a statement: see `Reach` in core/check/import_trace.hpp.
LATER, CONDITIONAL, CAUGHT, ALWAYS = range(4)

_ALTERS_IMPORTS = re.compile(rb"\b(sys\.path\b|meta_path|addsitedir|modules(\[|\.setd|\.update))")
# `site`, which this process has not run, and other code add attributes to these.
_CHANGES_AS_IT_RUNS = ("sys", "builtins")
_MAX_MESSAGE = 200


class Fault:
    """An exception that a statement would raise. The kinds are those of `ImportFault`."""

    def __init__(
        self,
        kind: str,
        subject: str,
        error: type[BaseException],
        is_certain: bool,
        detail: str = "",
    ) -> None:
        self.kind = kind
        self.subject = subject
        self.error = error
        self.is_certain = is_certain
        self.detail = detail
        self.file = ""
        self.line = 0


class Module:
    def __init__(self, name: str, location: Location) -> None:
        self.name = name
        self.location = location
        self.package = name if location.folders else name.rpartition(".")[0]
        self.source = b""
        self.names: Names | None = None
        self.has_started = False
        self.is_running = False
        # Each name that is bound so far, with its value or UNKNOWN.
        self.values: dict[str, object] = {}
        self.has_foreign_star = False
        # The names that a caught import left unbound or None, and why.
        self.absent: dict[str, Fault] = {}
        self.faults: list[Fault] = []
        self.imports: dict[Module, int] = {}
        # From a kind and its words, such as ("package", "torch"), to the reach.
        self.events: dict[tuple[str, ...], int] = {}


class Frame:
    """Where a statement stands. Faults count only in `sink`, which a doubtful branch replaces."""

    def __init__(
        self, module: Module, values: dict[str, object], reach: int, sink: list[Fault]
    ) -> None:
        self.module = module
        self.values = values
        self.reach = reach
        self.sink = sink
        self.line = 0

    def branch(self, reach: int, sink: list[Fault] | None = None) -> Frame:
        frame = Frame(
            self.module, self.values, min(self.reach, reach), [] if sink is None else sink
        )
        frame.line = self.line
        return frame

    @property
    def runs(self) -> bool:
        return self.reach >= CAUGHT

    def note(self, *event: str) -> None:
        self.module.events[event] = max(self.reach, self.module.events.get(event, LATER))

    def fail(self, fault: Fault) -> None:
        fault.file, fault.line = self.module.location.file or "", self.line
        self.sink.append(fault)

    def raises(self, name: str, error: type[BaseException], message: str) -> None:
        if self.runs and not self.sink:
            # The way here may rest on a constant that code which was not followed has changed.
            self.fail(Fault("raise", name, error, False, " ".join(message.split())[:_MAX_MESSAGE]))

    def use(self, node: ast.AST) -> None:
        """Notes a call or an attribute of `node`, which fails if a caught import left it absent."""
        cause = self.module.absent.get(node.id) if isinstance(node, ast.Name) else None
        if cause is not None and self.runs and self.values is self.module.values:
            self.fail(Fault(cause.kind, cause.subject, BaseException, False, cause.detail))


class Modules:
    def __init__(
        self,
        files: Files,
        environment: Environment,
        is_this_python: bool,
        run: Callable[[Module, ast.Module], None],
    ) -> None:
        self.files = files
        self.is_this_python = is_this_python
        self.by_name: dict[str, Module] = {}
        self.roots: list[Module] = []
        # The names by which users import the package, but its own code cannot.
        self.link_names: list[str] = []
        self.provided: list[str] = []
        self.check_syntax = False
        # Whether a branch that may not run imports a module, and so may change their order.
        self._order_is_doubtful = False
        self._alters_imports = False
        self._environment = environment
        self._run = run

    def add_root(self, name: str, location: Location) -> None:
        self.by_name[name] = Module(name, location)
        self.roots.append(self.by_name[name])

    def start(self, module: Module) -> None:
        """Follows the module's statements, once."""
        if module.has_started:
            return
        module.has_started = True
        file = module.location.file
        if file is None or not module.location.is_source:
            return
        frame = Frame(module, module.values, ALWAYS, module.faults)
        try:
            tree = self._parse(module, file, frame)
            if tree is not None:
                module.names = Names(module.source, tree)
                self._alters_imports |= bool(_ALTERS_IMPORTS.search(module.source))
                module.is_running = True
                self._run(module, tree)
        except (OSError, RecursionError) as error:
            module.names = None
            frame.fail(Fault("unread", "", BaseException, False, str(error)))
        module.is_running = False

    def _parse(self, module: Module, file: str, frame: Frame) -> ast.Module | None:
        folder, name = os.path.split(file)
        if folder.endswith(".zip") and name not in self.files.names_in(folder):
            frame.fail(Fault("archive", "", ImportError, True))
            return None
        module.source = self.files.read(file)
        try:
            tree = ast.parse(module.source, file)
            if self.check_syntax:
                # Some mistakes, such as `return` outside a function, show only in compiling.
                compile(tree, file, "exec", dont_inherit=True)
        except (SyntaxError, ValueError) as error:
            frame.line = getattr(error, "lineno", None) or 1
            kind = "pointer" if module.source.startswith(b"version https://git-lfs.") else "syntax"
            frame.fail(Fault(kind, "", SyntaxError, True, getattr(error, "msg", str(error))))
            return None
        return tree

    def import_module(self, name: str, frame: Frame) -> object:
        """What `import name` gives: a `Module` of the package, an `External` or UNKNOWN."""
        top, *parts = name.split(".")
        module = self.by_name.get(top)
        if module is None:
            return self._import_external(name, frame)
        self._enter(module, frame)
        for part in parts:
            child = self._child(module, part)
            if child is None:
                self._miss(module, part, frame, "own-module")
                return UNKNOWN
            self._enter(module := child, frame)
        return module

    def import_name(self, source: object, module: str, name: str, frame: Frame) -> object:
        """What `from module import name` gives, where importing the module gave `source`."""
        if not isinstance(source, Module):
            if source is UNKNOWN:
                return UNKNOWN
            if self._judges(module, frame) and not self._environment.has_name(module, name):
                is_standard = self._environment.is_standard(module.partition(".")[0])
                frame.fail(Fault("name", module, ImportError, is_standard, name))
                return UNKNOWN
            return external(f"{module}.{name}", self.is_this_python)
        child = self._child(source, name)
        if child is not None and source.values.get(name, UNKNOWN) is UNKNOWN:
            # A name that the package may have bound already hides the submodule.
            is_hidden = name in source.values and not child.has_started
            self._enter(child, frame.branch(CONDITIONAL) if is_hidden else frame)
            return UNKNOWN if name in source.values else child
        if name not in source.values and frame.runs and not self._may_have(source, name):
            self._miss(source, name, frame, "own-name")
        return source.values.get(name, UNKNOWN)

    def is_absent(self, package: str, frame: Frame) -> bool:
        if package in self.by_name or self._alters_imports or not self._judges(package, frame):
            return False
        return self._environment.missing_module(package) is not None

    def read_attribute(self, module: str, name: str, frame: Frame) -> None:
        """Only the standard library is judged: other packages get attributes from one another."""
        if module in _CHANGES_AS_IT_RUNS or "." in module or not self._judges(module, frame):
            return
        environment = self._environment
        is_lacking = environment.is_standard(module) and not environment.has_name(module, name)
        if is_lacking and not self._is_assigned(name):
            frame.fail(Fault("attribute", module, AttributeError, False, name))

    def _enter(self, module: Module, frame: Frame) -> None:
        imports = frame.module.imports
        imports[module] = max(frame.reach, imports.get(module, LATER))
        if not frame.runs:
            self._order_is_doubtful |= frame.reach == CONDITIONAL and not module.has_started
            return
        self.start(module)
        if not module.is_running:
            frame.sink += [fault for fault in module.faults if fault not in frame.sink]

    def _child(self, parent: Module, part: str) -> Module | None:
        name = f"{parent.name}.{part}"
        if name not in self.by_name and (found := self.files.find(part, parent.location.folders)):
            self.by_name[name] = Module(name, found)
        return self.by_name.get(name)

    def _may_have(self, module: Module, name: str) -> bool:
        names = module.names
        if names is None:
            return module.location.file is not None
        if names.makes_names or module.has_foreign_star or name in names.shared:
            return True
        return self._is_assigned(name)

    def _is_assigned(self, name: str) -> bool:
        assigned = re.compile(rb"\.%b\s*=[^=]" % re.escape(name.encode()))
        return any(assigned.search(each.source) for each in self.by_name.values())

    def _miss(self, parent: Module, part: str, frame: Frame, kind: str) -> None:
        names, file = parent.names, parent.location.file
        if kind == "own-module" and file and (names is None or names.makes_modules):
            return
        if kind == "own-module" and self._alters_imports and part in parent.values:
            return
        subject = parent.name.partition(".")[2]
        is_certain = not self._alters_imports
        for folder in parent.location.folders:
            for library in self.files.libraries_named(part, folder)[:1]:
                frame.fail(Fault("other-python", library, ImportError, is_certain))
                return
        if kind == "own-module":
            missing = f"{subject}.{part}".lstrip(".")
            frame.fail(Fault(kind, missing, ModuleNotFoundError, is_certain))
            return
        if parent.is_running and parent is not frame.module and names and part in names.bound:
            kind, is_certain = "cycle", is_certain and not self._order_is_doubtful
        if any(b"setattr(" in each.source for each in self.by_name.values()):
            is_certain &= part.startswith("_") and bool(parent.location.folders)
        frame.fail(Fault(kind, subject, ImportError, is_certain, part))

    def _judges(self, name: str, frame: Frame) -> bool:
        return self.is_this_python and frame.runs and name.partition(".")[0] not in self.provided

    def _import_external(self, name: str, frame: Frame) -> object:
        top = name.partition(".")[0]
        if not self._environment.is_standard(top):
            found = self._environment.find_top(top) if self._judges(top, frame) else None
            if frame.runs and (found is None or is_khub_stub(found)):
                is_own = self._is_own_file(top)
                if is_own and self._alters_imports:
                    return UNKNOWN
                if top in self.link_names:
                    frame.fail(Fault("self", name, ModuleNotFoundError, False))
                    return UNKNOWN
            frame.note("package", top)
        missing = self._environment.missing_module(name) if self._judges(top, frame) else None
        if missing is None:
            return external(name, self.is_this_python)
        kind = "module" if "." in missing else "package"
        is_certain = kind == "module" and self._environment.is_standard(top)
        frame.fail(Fault(kind, missing, ModuleNotFoundError, is_certain))
        return UNKNOWN

    def _is_own_file(self, top: str) -> bool:
        """Whether code that changes `sys.path` or `sys.modules` could find it in the package."""
        if not self._alters_imports:
            return False
        for folder in (folder for root in self.roots for folder in root.location.folders):
            if top == os.path.basename(folder):
                return True
            for _, folders, files in os.walk(folder):
                if top in folders or any(file.partition(".")[0] == top for file in files):
                    return True
        registered = re.compile(rb"modules(\[|\.setdefault\()\s*['\"]%b['\"]" % top.encode())
        return any(registered.search(module.source) for module in self.by_name.values())
