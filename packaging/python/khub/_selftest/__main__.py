"""python -m khub._selftest JOB EVENTS

EVENTS gets a line of JSON before each operation and one after it, so that khub can tell which one
ended the process, and an empty object when all are done.
"""

from __future__ import annotations

import importlib
import importlib.util
import json
import os
import signal
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from .._loader.builds import load_kernel
from .._loader.record import Kernel
from .compare import Comparison, Fault, Signature
from .tensors import CPU, CUDA, CudaTensors, HostTensors, Tensors, TorchTensors


def _operations_of(module: ModuleType) -> Any:
    """Builders keep them in `_ops.ops`."""
    if importlib.util.find_spec(f"{module.__name__}._ops") is not None:
        module = importlib.import_module(f"{module.__name__}._ops")
    return getattr(module, "ops", None)


def _torch_signature(function: Any) -> Signature | None:
    schema = getattr(getattr(function, "default", function), "_schema", None)
    if schema is None:
        return None
    return Signature(
        [str(parameter.type) for parameter in schema.arguments],
        [bool(one.alias_info and one.alias_info.is_write) for one in schema.arguments],
        [str(result.type) for result in schema.returns],
    )


def _form_to_call(builtin: Signature, own: Signature) -> Signature | None:
    # Some kernels leave the `!` off their outputs, and some return them too.
    outputs_agree = own.written == builtin.written or not (any(own.written) or own.results)
    if own.parameters == builtin.parameters and outputs_agree:
        return builtin
    return own if own == builtin.returning() else None


class TestRun:
    def __init__(self, job: dict[str, Any]) -> None:
        self._job = job
        self._is_torch = job["framework"] == "torch"
        module = load_kernel(Kernel(job["kernel"], Path(job["location"])))
        self._operations = _operations_of(module)
        try:
            self._tensors = self._make_tensors()
        except (AssertionError, ImportError, OSError, RuntimeError) as error:
            sys.exit(f"the build loads, but tensors cannot be put on {job['backend']}: {error}")

    def _make_tensors(self) -> Tensors:
        device_type = self._job["device_type"]
        if self._is_torch or device_type not in (CPU, CUDA):
            return TorchTensors(device_type, self._job["backend"])
        return HostTensors() if device_type == CPU else CudaTensors()

    def _find(self, name: str) -> Any:
        function = getattr(self._operations, name, None)
        if function is None and not self._is_torch:
            return getattr(self._operations, f"{name}_{self._job['backend']}", None)
        return function

    def remaining(self) -> list[str]:
        present = {name for name in self._job["builtins"] if self._find(name) is not None}
        return sorted((present | set(self._job["declared"])) - set(self._job["done"]))

    def test(self, name: str) -> tuple[str, str]:
        if name not in self._job["builtins"]:
            return "skipped", "khub has no reference for it"
        function = self._find(name)
        if function is None:
            return "failed", "it is declared, but the build does not have it"
        builtin = Signature.read(self._job["builtins"][name])
        declared = self._job["declared"].get(name)
        own = _torch_signature(function) or (Signature.read(declared) if declared else builtin)
        form = _form_to_call(builtin, own)
        if form is None:
            return "skipped", "its signature is not the builtin's"
        tensors = self._tensors
        if form.results and importlib.util.find_spec("torch") is not None:
            # A tvm-ffi kernel allocates through the library of the tensors that it is given.
            tensors = TorchTensors(self._job["device_type"], self._job["backend"])
        try:
            return "passed", Comparison(name, function, form, tensors, self._job["seed"]).run()
        except Fault as fault:
            return "failed", str(fault)


def _run(job: dict[str, Any], events: Path) -> None:
    def report(**event: str) -> None:
        with events.open("a", encoding="ascii") as file:
            file.write(json.dumps(event) + "\n")

    # Its default action ends the process, also in the middle of native code.
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(job["timeout"])
    test_run = TestRun(job)
    for name in test_run.remaining():
        report(operation=name)
        signal.alarm(job["timeout"])
        status, detail = test_run.test(name)
        report(operation=name, status=status, detail=detail)
        if status == "failed":
            return
    report()


if __name__ == "__main__":
    _run(json.loads(Path(sys.argv[1]).read_bytes()), Path(sys.argv[2]))
    sys.stdout.flush()
    # Tensors point into memory that Python would free before them.
    os._exit(0)
