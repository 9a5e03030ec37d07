"""A new user's first hour, mistakes included. The outputs are kept in `snapshots/`."""

import re

import pytest

ACTIVATION = "kernels-community/activation"
ATTENTION = "kernels-community/flash-attn2"
H100 = "nvidia/h100,torch=2.13,cuda=13.0"
MI300X = "amd/mi300x,torch=2.13,rocm=7.2"


def builds(torch, *backends):
    archs = {"cpu": None, "cu128": ["8.0", "9.0a"], "cu130": ["8.0", "9.0a"], "rocm72": ["gfx942"]}
    return {f"torch{torch}-cxx11-{name}-x86_64-linux": archs[name] for name in backends}


@pytest.fixture
def shell(shell):
    shell.offer(ACTIVATION, builds(213, "cpu", "cu128", "cu130", "rocm72"))
    needs = {"python-depends": ["einops"]}
    shell.offer(ATTENTION, builds(212, "cu128") | builds(213, "cu130"), 2, metadata=needs)
    return shell


def write_project(shell):
    (shell.cwd / "khub.toml").write_text(
        f'[targets]\nh100 = "{H100}"\n\n[dependencies]\nactivation = 1\nflash-attn = 2\n'
    )


def test_a_laptop_install(shell, hardware):
    shell.env |= hardware.nvidia(["8.9"], driver="13.0")
    venv = shell.activate("venv")
    shell.remark("A laptop with an NVIDIA GPU, and a new virtual environment.")
    shell("khub version", status=2)
    shell("khub instal flash-attn", status=2)
    shell("khub install flash-attn", status=3)
    shell.remark("Torch 2.13 for CUDA 12.8 is installed.")
    venv.add_torch("2.13.0+cu128", cuda="12.8")
    shell("khub doctor")
    shell("khub search")
    shell("khub install -r requirements.txt", status=2)
    shell("khub install activaton", status=3)
    shell("khub install activation==1.0.0", status=2)
    shell("khub install activation")
    shell("python -c 'import activation; print(activation.VARIANT)'")
    shell("khub install activation")
    shell("khub install flash-attn", status=3)
    shell("khub why flash-attn --target h100", status=2)
    shell("khub why flash-attn --target nvidia/h100 torch=2.13", status=2)
    shell(f"khub why flash-attn --target {H100}")
    shell("khub show flash-attn", status=2)
    shell("khub info flash-attn")
    shell("khub list")
    shell("khub remove activation", status=2)
    shell("khub uninstall activation")
    shell.check("laptop")


def test_an_image_for_a_fleet_is_built_without_a_gpu(shell):
    shell.activate("venv").add_torch("2.13.0+cu130", cuda="13.0")
    shell.remark("No GPU, and Torch 2.13 for CUDA 13.0.")
    shell("khub sync", status=2)
    shell("khub target add h100", status=2)
    shell("khub target add h100 nvidia/h100,torch=2.13", status=2)
    shell(f"khub target add h100 {H100}")
    shell("khub target add mi300x amd/mi300,torch=2.13,rocm=7.2", status=2)
    shell(f"khub target add mi300x {MI300X}")
    shell("khub add activation --no-sync")
    shell("khub add flash-attn --no-sync", status=3)
    shell("khub add flash-attn --no-sync --target h100")
    shell("cat khub.toml")
    shell("khub status")
    shell("khub install --locked", status=2)
    shell("khub sync --locked --target h100 --link-mode cpy", status=2)
    shell("khub sync --locked --target h100 --target mi300x --link-mode copy")
    shell("khub list")
    shell("khub run --target h100 train.py", status=127)
    shell("sed -i 's/= 1$/= \">=1\"/' khub.toml")
    shell("khub sync --locked --target h100", status=6)
    shell("khub lock")
    shell.check("image")


def test_an_air_gap(shell, hardware):
    write_project(shell)
    shell.remark("Outside, with the hub in reach.")
    shell("khub lock")
    shell("khub bundle create kernels.tar.zst", status=2)
    shell("khub bundle create --locked -o kernels.tar.zst")

    shell.remark("Inside: an H100, an empty cache, no hub, and HF_HUB_OFFLINE=1.")
    shell.registry.stop()
    shell.env |= hardware.nvidia(["9.0"], driver="13.0")
    shell.env |= {"HF_HUB_CACHE": str(shell.home / "inside"), "HF_HUB_OFFLINE": "1"}
    shell.activate("venv").add_torch("2.13.0+cu130", cuda="13.0").add_package("einops")
    shell("khub sync --locked", status=4)
    shell("khub install kernels.tar.zst", status=2)
    shell("khub import kernels.tar.zst", status=2)
    shell("khub bundle import kernels.tar.zst")
    shell("khub sync --locked")
    shell("khub run --locked -- python -c 'import flash_attn2; print(flash_attn2.VARIANT)'")
    shell("khub audit")
    shell("khub update", status=4)
    shell.check("air-gap")


def test_a_torch_upgrade(shell, hardware):
    write_project(shell)
    shell.env |= hardware.nvidia(["9.0"], driver="13.0")
    venv = shell.activate("venv").add_torch("2.13.0+cu130", cuda="13.0").add_package("einops")
    shell.remark("An H100 with Torch 2.13.")
    shell("khub sync")
    shell("khub status --target torch=2.14", status=2)
    shell("khub status --target h100,torch=2.14", status=3)

    shell.remark("Builds for Torch 2.14 are published: flash-attn's only in a new major.")
    shell.offer(ACTIVATION, builds(214, "cu130"))
    shell.offer(ATTENTION, builds(213, "cu130") | builds(214, "cu130"), 3)
    shell("khub status --target h100,torch=2.14")

    shell.remark("Torch is upgraded to 2.14.")
    venv.add_torch("2.14.0+cu130", cuda="13.0")
    shell("python -c 'import activation' 2>&1 | tail -n 2")
    shell("khub sync", status=3)
    shell("khub upgrade", status=2)
    shell("khub update")
    shell("khub sync", status=3)
    shell("khub why flash-attn")
    shell("khub add flash-attn@3")
    shell("khub target add h100 nvidia/h100,torch=2.14,cuda=13.0")
    shell("python -c 'import activation; print(activation.VARIANT)'")
    shell.check("torch-upgrade")


def test_a_kernel_is_written_published_and_yanked(shell, hardware):
    shell.env |= hardware.nvidia(["9.0"], driver="13.0")
    shell.activate("venv").add_torch("2.13.0+cu130", cuda="13.0")
    (shell.cwd / "token").write_text(shell.registry.new_token("--name", "ci", "--write", "acme"))
    (shell.cwd / "app").mkdir()
    shell("khub new My_Relu", status=2)
    shell("khub new my-relu --framework python")
    shell("khub publish my-relu", status=2)
    shell("khub build my-relu")
    shell("khub check my-relu")
    shell("khub publish my-relu", status=2)
    shell("khub publish acme/my-relu", status=2)
    shell("khub publish my-relu --repo-id acme/my-relu", status=4)
    shell("khub login", status=2)
    shell('khub auth login "$(cat token)"', status=2)
    shell("khub auth login < token")
    shell("khub publish my-relu --repo-id acme/my-relu")

    shell.remark("A second release, which turns out to be broken.")
    shell("echo 'BROKEN = True' >> my-relu/torch-ext/my_relu/__init__.py")
    shell("khub publish my-relu --repo-id acme/my-relu")
    shell("khub build my-relu")
    shell("khub publish my-relu --repo-id acme/my-relu")
    shell("khub -C app add acme/my-relu")
    shell("khub yank acme/my-relu@1", status=2)
    shell("khub yank acme/my-relu@1 --variant cuda --reason 'wrong results'", status=3)
    shell("khub yank acme/my-relu@1 --variant '*cuda' --reason 'wrong results'")
    shell("khub -C app sync")
    fix = re.search(r"run `khub (add \S+)`", shell("khub -C app audit", status=7))[1]
    shell("khub -C app sync")
    shell(f"khub -C app {fix}")
    shell("khub -C app audit")
    shell.check("author")
