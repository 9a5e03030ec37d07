"""Answers one request, which is JSON, with JSON on stdout."""

from __future__ import annotations

import json
import sys

from .environment import Environment
from .files import Files, Location
from .modules import ALWAYS, CONDITIONAL, LATER, Module, Modules
from .statements import Statements


def main(text: str) -> None:
    request = json.loads(text)
    sys.setrecursionlimit(5000)
    is_this_python = "path" in request
    files = Files(any_python=not is_this_python)
    environment = Environment(files, request.get("path", []))
    modules = Statements(files, environment, is_this_python).modules
    modules.link_names = request["link_names"]
    modules.provided = request["provided"]
    modules.check_syntax = request["check_syntax"]
    for root in request["roots"]:
        for folder in root["folders"]:
            if folder.endswith(".zip"):
                files.mount(folder)
        modules.add_root(root["name"], Location(root["file"] or None, root["folders"]))

    for root in modules.roots:
        modules.start(root)
    faults = list(dict.fromkeys(fault for root in modules.roots for fault in root.faults))
    consulted = sorted(files.consulted)
    # The modules that may not be imported have no say in the verdict.
    modules.check_syntax = False
    events: dict[tuple[str, ...], int] = {}
    for module, reach in _reach(modules, LATER if request["follow_later"] else CONDITIONAL).items():
        kind = "load" if module.location.is_library else "module"
        for event, own in [((kind, module.location.file or ""), ALWAYS), *module.events.items()]:
            events[event] = max(min(reach, own), events.get(event, LATER))

    answer = {
        "events": [[*event, reach] for event, reach in sorted(events.items())],
        "faults": [
            {key: value for key, value in vars(fault).items() if key != "error"} for fault in faults
        ],
        "consulted": consulted,
    }
    sys.stdout.buffer.write(json.dumps(answer, ensure_ascii=False).encode(errors="replace"))


def _reach(modules: Modules, least: int) -> dict[Module, int]:
    """For each module, the surest way to it; a way is as sure as its weakest step."""
    reached = dict.fromkeys(modules.roots, ALWAYS)
    pending = list(modules.roots)
    while pending:
        module = pending.pop()
        if reached[module] >= least:
            modules.start(module)
        for target, step in list(module.imports.items()):
            if min(step, reached[module]) > reached.get(target, -1):
                reached[target] = min(step, reached[module])
                pending.append(target)
    return reached
