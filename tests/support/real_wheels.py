"""Real wheels from PyPI, and what it takes to really load each beside PyPI's CUDA Torch.

`python -m support.real_wheels` downloads those that `./dev test --full` uses.
"""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass

from support.shared_storage import DEV_CACHE

CUDA_TORCH = DEV_CACHE / "cuda-torch"

# These open the libraries that a package loads only beside a GPU, or whose failure it hides.
PRELUDE = """
import ctypes, glob, importlib.util, os
def paths(package, pattern):
    folder = importlib.util.find_spec(package).submodule_search_locations[0]
    return sorted(glob.glob(os.path.join(folder, pattern)))
def load(package, pattern):
    assert paths(package, pattern), "there is no " + pattern
    return [ctypes.CDLL(path) for path in paths(package, pattern)]
"""
BITSANDBYTES = """
import torch
from bitsandbytes.cextension import get_cuda_bnb_library_path
from bitsandbytes.cuda_specs import CUDASpecs
version = tuple(map(int, torch.version.cuda.split(".")))
ctypes.CDLL(str(get_cuda_bnb_library_path(CUDASpecs((9, 0), "%d%d" % version, version))))
"""
TORCHVISION = "import torchvision; assert torchvision.extension._has_ops()"
XFORMERS = "import torch; load('xformers', '_C.so')"
TORCHAO = "import torch; load('torchao', '_C*.so')"
# Its CUDA provider needs the driver, so the real loader only lists what else is missing.
ONNXRUNTIME = """
import onnxruntime, re, subprocess
provider, shared = (paths("onnxruntime", f"capi/*_{name}.so")[0] for name in ("cuda", "shared"))
listing = subprocess.getoutput(f"LD_PRELOAD={shared} ldd -r {provider}")
missing = re.findall(r"(\\S+) => not found", listing) + re.findall(r"symbol: (\\w+)", listing)
assert all(re.match(r"libcuda[.]|cu[A-Z]", name) for name in missing), missing
"""
CUPY = "import cupy; from cupy_backends.cuda.libs import nvrtc; nvrtc.getVersion()"


@dataclass(frozen=True)
class RealWheel:
    requirement: str
    # Python that succeeds if the package's native code loads.
    load: str
    # Installed beside it, without their own requirements.
    needs: tuple[str, ...] = ()
    # Whether `./dev test --full` tries it.
    is_tested: bool = False


PILLOW, PACKAGING, SCIPY = "pillow==13.0.0", "packaging==25.0", "scipy==1.17.1"
DATEUTIL = ("python-dateutil==2.9.0.post0", "six==1.17.0")
WHEELS = [
    RealWheel("torchvision==0.29.2", TORCHVISION, (PILLOW,), True),
    RealWheel("torchvision==0.25.0", TORCHVISION, (PILLOW,), True),
    RealWheel("xformers==0.0.35", XFORMERS, (), True),
    RealWheel("bitsandbytes==0.51.0", BITSANDBYTES, (PACKAGING,), True),
    RealWheel("bitsandbytes==0.45.5", BITSANDBYTES, (PACKAGING,), True),
    RealWheel("torchaudio==2.11.1", "import torchaudio", (), True),
    RealWheel("torchaudio==2.9.1", "import torchaudio", (), True),
    RealWheel("torchao==0.18.0", TORCHAO, (), True),
    RealWheel("pyzmq==27.3.0", "import zmq; zmq.zmq_version()", (), True),
    RealWheel(
        "numba==0.68.1", "import numba; assert numba.njit(lambda: 1)() == 1", ("llvmlite==0.50.0",)
    ),
    RealWheel("apache-tvm-ffi==0.1.16", "import tvm_ffi"),
    RealWheel("auto-gptq==0.7.1", "import torch, autogptq_cuda_64, exllama_kernels"),
    RealWheel("autoawq-kernels==0.0.9", "import torch, awq_ext"),
    RealWheel("bitsandbytes==0.48.2", BITSANDBYTES, (PACKAGING,)),
    RealWheel("bitsandbytes==0.50.0", BITSANDBYTES, (PACKAGING,)),
    RealWheel("ctranslate2==4.4.0", "load('ctranslate2', '_ext.*.so')"),
    RealWheel("cupy-cuda12x==14.3.0", CUPY),
    RealWheel("cupy-cuda13x==14.2.0", CUPY),
    RealWheel("decord==0.6.0", "import decord"),
    RealWheel("faiss-cpu==1.16.1", "import faiss; faiss.IndexFlatL2(4)", (PACKAGING,)),
    RealWheel("fbgemm-gpu-cpu==1.9.0", "import fbgemm_gpu"),
    RealWheel("jaxlib==0.10.2", "import jaxlib._jax", ("ml-dtypes==0.5.3",)),
    RealWheel("lightgbm==4.7.0", "load('lightgbm', 'lib/*.so')"),
    RealWheel("llvmlite==0.50.0", "import llvmlite.binding as b; b.get_host_cpu_name()"),
    RealWheel(
        "mpi4py==4.1.2", "import mpi4py; mpi4py.rc.initialize = False; from mpi4py import MPI"
    ),
    RealWheel("nvidia-cudnn-frontend==1.35.1", "import cudnn; cudnn.backend_version()"),
    RealWheel("onnxruntime==1.32.0", "import onnxruntime"),
    RealWheel("onnxruntime-gpu==1.32.0", ONNXRUNTIME),
    RealWheel("opencv-python==5.1.0.95", "import cv2"),
    RealWheel("opencv-python-headless==5.1.0.95", "import cv2"),
    RealWheel("pandas==1.5.3", "import pandas", (*DATEUTIL, "pytz==2025.2")),
    RealWheel("pandas==3.1.2", "import pandas", DATEUTIL),
    RealWheel(PILLOW, "from PIL import Image, ImageFont; Image.new('L', (1, 1))"),
    RealWheel("pyarrow==14.0.2", "import pyarrow"),
    RealWheel("pyarrow==27.0.0", "import pyarrow.parquet, pyarrow.flight"),
    RealWheel(SCIPY, "import scipy.linalg, scipy.sparse, scipy.stats"),
    RealWheel("sentencepiece==0.2.3", "import sentencepiece"),
    RealWheel("tokenizers==1.0.1", "load('tokenizers', '*.so')"),
    RealWheel("torchao==0.9.0", TORCHAO),
    RealWheel("torchaudio==2.5.1", "import torchaudio"),
    RealWheel("torchcodec==1.0.0", "import torchcodec; torchcodec._core.ops.load_core_libraries()"),
    RealWheel("torchtext==0.18.0", "import torchtext"),
    RealWheel("torchvision==0.20.1", TORCHVISION, (PILLOW,)),
    RealWheel("torchvision==0.27.0", TORCHVISION, (PILLOW,)),
    RealWheel("vllm-flash-attn==2.6.2", "import vllm_flash_attn"),
    RealWheel("xformers==0.0.28.post3", XFORMERS),
    RealWheel("xgboost-cpu==3.2.0", "import xgboost", (SCIPY,)),
    RealWheel(
        "xgrammar==0.2.9", "import tvm_ffi; load('xgrammar', '*.so')", ("apache-tvm-ffi==0.1.16",)
    ),
]


def file_of(requirement, fetch=False):
    """The wheel for CUDA Torch's Python; None if it has not been downloaded."""
    folder = DEV_CACHE / "wheels" / requirement
    if fetch and not any(folder.glob("*.whl")):
        pip = [CUDA_TORCH / "bin/python", "-m", "pip", "--disable-pip-version-check", "download"]
        subprocess.run(
            [*pip, "-q", "--no-deps", "--only-binary=:all:", "-d", folder, requirement], check=True
        )
    return next(folder.glob("*.whl"), None)


def fetch(wheels):
    for wheel in wheels:
        for requirement in (wheel.requirement, *wheel.needs):
            file_of(requirement, fetch=True)


class TorchCopy:
    """A copy of the CUDA Torch environment, by hard links, into which wheels can be installed."""

    def __init__(self, path):
        self.path = path
        self.python = path / "bin/python"
        base = (CUDA_TORCH / "bin/python").resolve()
        subprocess.run([base, "-m", "venv", "--without-pip", path], check=True)
        shutil.copytree(CUDA_TORCH / "lib", path / "lib", copy_function=_link, dirs_exist_ok=True)

    def _uv(self, *arguments):
        uv = [sys.executable, "-m", "uv", "pip", *arguments, "-q", "--no-cache", "--offline"]
        subprocess.run([*uv, "--python", self.python], check=True)

    def install(self, *requirements):
        if requirements:
            self._uv("install", "--no-deps", *map(file_of, requirements))

    def uninstall(self, *requirements):
        self._uv("uninstall", *(requirement.partition("==")[0] for requirement in requirements))

    def load_error(self, code):
        """The last line of the error with which the code fails; empty if it does not."""
        done = subprocess.run(
            [self.python, "-I", "-c", PRELUDE + code], capture_output=True, text=True
        )
        return (
            "" if done.returncode == 0 else (done.stderr.strip() or "it crashed").splitlines()[-1]
        )


def _link(source, destination):
    try:
        os.link(source, destination)
    except OSError:
        os.symlink(source, destination)


if __name__ == "__main__":
    fetch(wheel for wheel in WHEELS if wheel.is_tested)
