"""A Torch operation with no compiled code. Call a Triton or Helion kernel from it."""

import torch

from ._ops import add_op_namespace_prefix, ops  # type: ignore[import-not-found]

__all__ = ["relu"]


@torch.library.custom_op(add_op_namespace_prefix("relu"), mutates_args=["out"])
def _relu(out: torch.Tensor, input: torch.Tensor) -> None:
    torch.clamp(input, min=0, out=out)


def relu(x: torch.Tensor) -> torch.Tensor:
    """`x`, with its negative numbers set to zero."""
    out = torch.empty_like(x)
    ops.relu(out, x)
    return out
