"""The gated activation of SwiGLU, for float32 tensors."""

import torch

from ._ops import ops  # type: ignore[import-not-found]  # The build writes this module.

__all__ = ["silu_and_mul"]


def silu_and_mul(x: torch.Tensor) -> torch.Tensor:
    """`silu(gate) * value`, where the two are the halves of the last axis of `x`."""
    out = x.new_empty((*x.shape[:-1], x.shape[-1] // 2))
    ops.silu_and_mul(out, x.contiguous())
    return out
