"""Tests the installed build: `khub install . --build`, then `pytest`."""

import json
from pathlib import Path

import hello_silu
import pytest
import torch

METADATA = json.loads(Path(hello_silu.__file__).with_name("metadata.json").read_text())
DEVICE = METADATA["backend"]["type"]


@pytest.mark.parametrize("shape", [(2,), (3, 14), (2, 5, 4098), (70000, 4), (0, 8)])
def test_the_first_half_gates_the_second(shape):
    torch.manual_seed(0)
    x = torch.randn(shape, device=DEVICE)
    gate, value = x.chunk(2, dim=-1)
    torch.testing.assert_close(hello_silu.silu_and_mul(x), torch.nn.functional.silu(gate) * value)


def test_an_odd_last_axis_is_refused():
    with pytest.raises(RuntimeError, match="twice that of out"):
        hello_silu.silu_and_mul(torch.ones(2, 5, device=DEVICE))
