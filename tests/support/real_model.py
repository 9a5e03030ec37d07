"""A small real language model, and the einops that FlashAttention's padding code imports.

`python -m support.real_model` downloads them for `./dev test --full`.
"""

import subprocess
import sys

import pytest

from support.shared_storage import DEV_CACHE

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FOLDER = DEV_CACHE / "model"
# Kept out of the tests' own Python, since some tests need an environment that lacks it.
EINOPS = FOLDER / "packages"
READY = FOLDER / ".ready-1"


def fetch():
    from huggingface_hub import snapshot_download

    patterns = ["config.json", "generation_config.json", "tokenizer*.json", "model.safetensors"]
    snapshot_download(MODEL, local_dir=FOLDER / "weights", allow_patterns=patterns)
    pip = [sys.executable, "-m", "pip", "install", "-q", "--root-user-action=ignore", "--upgrade"]
    subprocess.run([*pip, "--target", EINOPS, "einops==0.8.1"], check=True)
    READY.touch()


@pytest.fixture
def real_model():
    if not READY.exists():
        pytest.skip("`./dev test --full` downloads the model")
    return FOLDER / "weights"


if __name__ == "__main__" and not READY.exists():
    fetch()
