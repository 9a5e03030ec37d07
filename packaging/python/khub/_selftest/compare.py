"""Runs one operation against its reference."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from .references import REFERENCES, Array, Case, Shape
from .tensors import DATA_TYPES, DataType, Tensors

_SHAPES: list[Shape] = [(1, 64), (7, 200), (2, 3, 1024)]
# A kernel may refuse a width that no vector divides, but must not be wrong on it.
_ODD_SHAPE: Shape = (3, 37)


class Signature(NamedTuple):
    """The names of types."""

    parameters: list[str]
    written: list[bool]
    results: list[str]

    @staticmethod
    def read(entry: Mapping[str, Any]) -> Signature:
        return Signature(entry["parameters"], entry["written"], entry["results"])

    def returning(self) -> Signature:
        """The form that returns its outputs, in place of writing to parameters."""
        inputs = [name for name, written in zip(self.parameters, self.written) if not written]
        return Signature(inputs, [False] * len(inputs), ["Tensor"] * sum(self.written))


class Fault(Exception):
    pass


class _Refusal(Exception):
    """The call itself raised an error."""


def _text_of(error: Exception) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}"


def _require_close(what: str, got: Array, expected: Array, tolerance: float) -> None:
    if got.shape != expected.shape:
        raise Fault(f"{what} has the shape {list(got.shape)}, not {list(expected.shape)}")
    wrong = [
        (index, value, wanted)
        for index, (value, wanted) in enumerate(zip(got.values, expected.values))
        if not abs(value - wanted) <= tolerance * (1 + abs(wanted))
    ]
    if wrong:
        index, value, wanted = wrong[0]
        raise Fault(
            f"{len(wrong)} of {len(got.values)} numbers of {what} are wrong; "
            f"number {index} is {value:.6g}, not {wanted:.6g}"
        )


class Comparison:
    def __init__(
        self, name: str, function: Callable[..., Any], form: Signature, tensors: Tensors, seed: int
    ) -> None:
        self._name, self._function, self._form, self._tensors = name, function, form, tensors
        self._seed = seed

    def run(self) -> str:
        """Says what passed, or raises `Fault`. It is enough to take one of the data types."""
        passed, refusals = [], {}
        for dtype in DATA_TYPES:
            for shape in [*_SHAPES, _ODD_SHAPE]:
                try:
                    self._run_case(self._make_case(dtype, shape), dtype)
                except Exception as error:
                    if isinstance(error, _Refusal) and shape == _SHAPES[0]:
                        refusals[dtype.name] = str(error)
                        break
                    if not (isinstance(error, _Refusal) and shape == _ODD_SHAPE):
                        text = error if isinstance(error, (Fault, _Refusal)) else _text_of(error)
                        raise Fault(f"{dtype.name} {list(shape)}: {text}") from error
            else:
                passed.append(dtype.name)
        if not passed:
            raise Fault(f"it refuses every data type; float32: {refusals['float32']}")
        return ", ".join(passed) + (f"; refuses {', '.join(refusals)}" if refusals else "")

    def _make_case(self, dtype: DataType, shape: Shape) -> Case:
        source = random.Random(f"{self._seed} {self._name} {shape}")

        def draw(shape: Shape, scale: float = 1.5) -> Array:
            values = [source.gauss(0, scale) for _ in range(math.prod(shape))]
            return Array(shape, dtype.unpack(dtype.pack(values)))

        return REFERENCES[self._name](draw, shape)

    def _run_case(self, case: Case, dtype: DataType) -> None:
        make, read = self._tensors.make, self._tensors.read
        inputs = [make(one, dtype) if isinstance(one, Array) else one for one in case.inputs]
        # What the kernel leaves unwritten shows as NaN.
        blanks = [Array(one.shape, [math.nan] * len(one.values)) for one in case.outputs]
        outputs = [make(blank, dtype) for blank in blanks]
        sources = {False: iter(inputs), True: iter(outputs)}
        try:
            returned = self._function(*(next(sources[written]) for written in self._form.written))
        except Exception as error:
            raise _Refusal(_text_of(error)) from error
        if self._form.results:
            outputs = list(returned) if len(outputs) > 1 else [returned]
        for index, expected in enumerate(case.outputs):
            what = f"output {index}" if len(case.outputs) > 1 else "the output"
            _require_close(what, read(outputs[index], dtype), expected, dtype.tolerance)
        for index, (tensor, given) in enumerate(zip(inputs, case.inputs)):
            if isinstance(given, Array) and read(tensor, dtype) != given:
                raise Fault(f"it changed input {index}")
