"""The main job, from source to import, with nvcc and PyPI's CUDA Torch. It needs no GPU."""

import json
import shutil
from pathlib import Path

import pytest

from support.builds import release_files
from support.cli import Khub
from support.examples import copy_example
from support.shared_storage import DEV_CACHE

CUDA_PYTHON = DEV_CACHE / "cuda-torch" / "bin" / "python"
KERNEL = "examples/hello-silu"
H100 = "nvidia/h100"

pytestmark = [
    pytest.mark.full,
    pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc"),
    pytest.mark.skipif(
        not CUDA_PYTHON.exists(), reason="needs the CUDA Torch that `./dev test --full` installs"
    ),
]

DESCRIBE_TORCH = """
import torch
print(f"torch={torch.__version__.partition('+')[0]},cuda={torch.version.cuda}")
"""
# Without a GPU the operator cannot run, so this asks Torch's dispatcher what was registered.
IMPORT_KERNEL = """
import json, torch, hello_silu
operator = hello_silu.ops.silu_and_mul.default.name()
has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
print(json.dumps({
    "file": hello_silu.__file__,
    "devices": [device for device in ("CPU", "CUDA") if has_kernel(operator, device)],
}))
"""


def machine(folder, hub):
    """A user with a private cache and virtual environment, which borrows the shared Torch."""
    user = Khub(folder).use_hub(hub)
    venv = folder / "venv"
    user.run(CUDA_PYTHON, "-m", "venv", "--without-pip", venv)
    (site,) = venv.glob("lib/python*/site-packages")
    (site / "cuda-torch.pth").write_text(f"{CUDA_PYTHON.parents[1] / site.relative_to(venv)}\n")
    user.env.update(VIRTUAL_ENV=str(venv), PATH=f"{venv}/bin:{user.env['PATH']}")
    return user


def synced(user, *options):
    (kernel,) = user.json("sync", "--locked", "--target", H100, *options)["kernels"]
    return kernel["variant"], kernel["verdict"]


def test_a_cuda_kernel_goes_from_source_to_an_import_behind_an_air_gap(tmp_path, registry):
    author = machine(tmp_path / "author", registry.url)
    source = copy_example("hello-silu", author.cwd)
    (build,) = author.json("build", source, "--target", H100)["builds"]
    assert build["archs"] == ["9.0"]
    author("publish", source, env={"HF_TOKEN": registry.token})

    user = machine(tmp_path / "user", registry.url)
    target = f"{H100},{user.run('python', '-c', DESCRIBE_TORCH).out.strip()}"
    project = f'[dependencies]\n"{KERNEL}" = 1\n[targets]\nh100 = "{target}"\n'
    (user.cwd / "khub.toml").write_text(project)
    user("lock")
    assert synced(user) == (build["variant"], "yes")
    bundle = tmp_path / "kernels.tar.zst"
    user("bundle", "create", "--locked", "-o", bundle)

    registry.stop()
    site = machine(tmp_path / "site", registry.url)
    for name in ("khub.toml", "khub.lock"):
        shutil.copy(user.cwd / name, site.cwd)
    shutil.rmtree(tmp_path / "author")
    shutil.rmtree(tmp_path / "user")
    site("sync", "--locked", "--offline", "--target", H100, status=4)
    site("bundle", "import", bundle)
    assert synced(site, "--offline") == (build["variant"], "yes")

    imported = json.loads(site.run("python", "-c", IMPORT_KERNEL).out)
    assert Path(imported["file"]).is_relative_to(site.cache)
    assert imported["devices"] == ["CUDA"]


def test_the_real_torch_and_triton_are_judged_for_each_gpu(tmp_path, plain_hub):
    user = machine(tmp_path, plain_hub.url)
    source = (
        "import torch, triton\nimport triton.language as tl\n"
        "from triton.language.extra import libdevice\n@triton.jit\ndef scale(x):\n    pass\n"
    )
    files = {"__init__.py": source}
    plain_hub.add("acme/scale", release_files("scale", ["torch-cuda"], files=files))

    def reasons(arch):
        (kernel,) = user.json("install", "acme/scale", "--target", f"cuda,arch={arch}")["kernels"]
        return " ".join(kernel["reasons"])

    assert [reasons(arch) for arch in ("sm_80", "sm_89", "sm_121")] == ["", "", ""]
    user("verify", "--import")
    code = "import torch; print(torch._C._cuda_getArchFlags())"
    real = [f"{arch[3:-1]}.{arch[-1]}" for arch in user.run("python", "-c", code).out.split()]
    assert f"has no code for sm_61, only for {', '.join(real)};" in reasons("sm_61")
    assert "does not know sm_190" in reasons("sm_190")
