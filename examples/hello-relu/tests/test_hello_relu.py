"""Tests the installed build: `khub install . --build`, then `pytest`."""

import hello_relu
import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def test_negative_numbers_become_zero():
    x = torch.tensor([-2.0, 0.0, 3.5], device=DEVICE)
    assert hello_relu.relu(x).tolist() == [0.0, 0.0, 3.5]
