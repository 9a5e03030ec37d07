"""RMS normalisation of float32 arrays from NumPy, Torch or CuPy."""

import sys
from typing import Any

from ._ops import ops  # type: ignore[import-not-found]  # The build writes this module.

__all__ = ["rms_norm"]


def rms_norm(x: Any, weight: Any, epsilon: float = 1e-6, out: Any = None) -> Any:
    """Divides `x` by the root mean square of its last axis, and multiplies it by `weight`."""
    if out is None:
        library = sys.modules[type(x).__module__.partition(".")[0]]
        out = library.empty_like(x)
    ops.rms_norm(out, x, weight, epsilon)
    return out
