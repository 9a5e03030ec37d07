"""Tests the installed build: `khub install . --build`, then `pytest`."""

import json
from pathlib import Path

import hello_norm
import numpy as np
import pytest

METADATA = json.loads(Path(hello_norm.__file__).with_name("metadata.json").read_text())


def rms_norm(x, weight):
    """Calls the kernel on the device that it was built for."""
    if METADATA["backend"]["type"] == "cpu":
        return hello_norm.rms_norm(x, weight)
    torch = pytest.importorskip("torch", reason="Torch moves the arrays to the GPU")
    on_gpu = [torch.from_numpy(array).cuda() for array in (x, weight)]
    return hello_norm.rms_norm(*on_gpu).cpu().numpy()


@pytest.mark.parametrize("shape", [(1,), (3, 7), (2, 5, 4099), (70000, 3), (0, 8)])
def test_rows_are_normalised(shape):
    random = np.random.default_rng(0)
    x = random.standard_normal(shape, dtype=np.float32)
    weight = random.standard_normal(shape[-1], dtype=np.float32)
    expected = x / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + 1e-6) * weight
    np.testing.assert_allclose(rms_norm(x, weight), expected, rtol=1e-4, atol=1e-6)


def test_a_weight_of_another_length_is_refused():
    with pytest.raises(ValueError, match="as long as the last axis"):
        rms_norm(np.ones((2, 4), np.float32), np.ones(3, np.float32))
