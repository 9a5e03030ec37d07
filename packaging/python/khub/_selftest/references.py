"""The catalog's builtins in plain Python, in double precision."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

Shape = tuple[int, ...]


class Array(NamedTuple):
    """Row-major."""

    shape: Shape
    values: list[float]

    def rows(self) -> list[list[float]]:
        width = self.shape[-1]
        return [self.values[at : at + width] for at in range(0, len(self.values), width)]


class Draw(Protocol):
    """Gives random numbers that the data type under test holds exactly."""

    def __call__(self, shape: Shape, scale: float = ...) -> Array: ...


class Case(NamedTuple):
    # Each in the order of the builtin's signature.
    inputs: list[Array | float | bool]
    outputs: list[Array]


# Makes a case whose outputs have the shape.
Reference = Callable[[Draw, Shape], Case]
Activation = Callable[[float], float]


def _silu(x: float) -> float:
    return x / (1 + math.exp(-x))


def _gelu(x: float) -> float:
    return x / 2 * (1 + math.erf(x / math.sqrt(2)))


def _gelu_tanh(x: float) -> float:
    return x / 2 * (1 + math.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def _elementwise(activation: Activation) -> Reference:
    def reference(draw: Draw, shape: Shape) -> Case:
        x = draw(shape)
        return Case([x], [Array(shape, list(map(activation, x.values)))])

    return reference


def _gated(combine: Callable[[float, float], float], *scalars: float) -> Reference:
    """The two halves of the input's last axis give one output."""

    def reference(draw: Draw, shape: Shape) -> Case:
        width = shape[-1]
        x = draw((*shape[:-1], 2 * width))
        values = [combine(row[at], row[width + at]) for row in x.rows() for at in range(width)]
        return Case([x, *scalars], [Array(shape, values)])

    return reference


def _rms_norm(draw: Draw, shape: Shape) -> Case:
    # Large enough that a kernel which ignores it is wrong.
    epsilon = 0.125
    x, weight = draw(shape), draw(shape[-1:])
    values: list[float] = []
    for row in x.rows():
        scale = 1 / math.sqrt(math.fsum(value**2 for value in row) / len(row) + epsilon)
        values += (value * scale * factor for value, factor in zip(row, weight.values))
    return Case([x, weight, epsilon], [Array(shape, values)])


def _apply_rotary(draw: Draw, shape: Shape) -> Case:
    x1, x2, cos, sin = draw(shape), draw(shape), draw(shape, 0.5), draw(shape, 0.5)
    conjugate = shape[0] % 2 == 0
    sign = -1 if conjugate else 1
    points = list(zip(x1.values, x2.values, cos.values, sin.values))
    first = [a * c - sign * b * s for a, b, c, s in points]
    second = [b * c + sign * a * s for a, b, c, s in points]
    return Case([x1, x2, cos, sin, conjugate], [Array(shape, first), Array(shape, second)])


_THRESHOLD = 0.5

REFERENCES: dict[str, Reference] = {
    "apply_rotary": _apply_rotary,
    "fatrelu_and_mul": _gated(lambda a, b: a * b if a > _THRESHOLD else 0.0, _THRESHOLD),
    "gelu": _elementwise(_gelu),
    "gelu_and_mul": _gated(lambda a, b: _gelu(a) * b),
    "gelu_fast": _elementwise(_gelu_tanh),
    "gelu_new": _elementwise(_gelu_tanh),
    "gelu_quick": _elementwise(lambda x: _silu(1.702 * x) / 1.702),
    "gelu_tanh": _elementwise(_gelu_tanh),
    "gelu_tanh_and_mul": _gated(lambda a, b: _gelu_tanh(a) * b),
    "mul_and_silu": _gated(lambda a, b: a * _silu(b)),
    "relu": _elementwise(lambda x: max(x, 0.0)),
    "rms_norm": _rms_norm,
    "silu": _elementwise(_silu),
    "silu_and_mul": _gated(lambda a, b: _silu(a) * b),
}
