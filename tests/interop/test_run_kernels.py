"""`khub run` and links with the released `kernels` and `transformers`, unmodified."""

import json

import pytest

from support.builds import release_files

ONCE = "print('ran', __name__.split('_')[1])\n"
DEPENDENT = ONCE + "from kernels import get_kernel_dep\nbase = get_kernel_dep('acme/base')\n"

RMS_NORM = """
import torch

class RMSNorm(torch.nn.Module):
    def forward(self, hidden_states):
        print("kernel layer of commit {}")
        scale = torch.rsqrt(hidden_states.pow(2).mean(-1, keepdim=True) + self.variance_epsilon)
        return self.weight * hidden_states * scale
"""


def release(name, version=1, source="", **options):
    files = {"__init__.py": f"VERSION = {version}\n{source}", **options.pop("files", {})}
    return release_files(name, ["torch-cpu"], version, files=files, **options)


def with_dependency(name):
    depends = [{"repo-id": "acme/base", "version": 1}]
    return release(name, source=DEPENDENT, metadata={"kernel-depends": depends})


def state_of(folder):
    return {path: path.lstat().st_mtime_ns for path in folder.rglob("*")}


@pytest.fixture
def venv(khub, plain_hub, environments):
    venv = environments.with_kernels()
    khub.use_hub(plain_hub.url).env.update(venv.variables)
    return venv


@pytest.fixture
def locked(khub, plain_hub, venv):
    """Locks `acme/gelu@1`, then moves its branch on; returns the locked commit."""
    commit = plain_hub.add("acme/gelu", release("gelu", source="moved = False"))
    plain_hub.add("acme/gelu", release("gelu", 2), branch="v2")
    plain_hub.add("acme/other", release("other"))
    khub("add", "acme/gelu@1")
    plain_hub.add("acme/gelu", release("gelu", source="moved = True"))
    return commit


def test_every_way_to_load_gives_the_locked_build_with_no_request_or_write(khub, plain_hub, locked):
    entry = {"dependency": {"repo-id": "acme/gelu", "version": 1}, "lock": {"commit": "0" * 40}}
    lockfile = khub.home / "kernels.lock"
    lockfile.write_text(json.dumps([entry]))
    code = f"""
import gelu, khub, kernels, pathlib, subprocess, sys
assert not gelu.moved and kernels.has_kernel("acme/gelu", version=1)
for module in (
    kernels.get_kernel("acme/gelu", version=1),
    kernels.get_kernel(repo_id="Acme/GELU", revision="v1"),
    kernels.get_kernel("acme/gelu", revision="{locked}"),
    kernels.load_kernel("acme/gelu", lockfile=None),
    kernels.get_locked_kernel("acme/gelu", lockfile=pathlib.Path("{lockfile}")),
    khub.load("acme/gelu"),
):
    assert module is gelu
assert kernels.install_kernel("acme/gelu", version=1) == pathlib.Path(gelu.__file__).parent
assert [str(each.repo_info.revision) for each in kernels.get_loaded_kernels()] == ["{locked}"]
child = "import kernels; assert not kernels.get_kernel('acme/gelu', version=1).moved"
subprocess.run([sys.executable, "-c", child], check=True)
"""
    requests, cache = len(plain_hub.requests), state_of(khub.cache)
    assert khub("run", "--strict", "python", "-c", code).err == ""
    assert plain_hub.requests[requests:] == []
    assert state_of(khub.cache) == cache


def test_other_hub_traffic_and_other_majors_go_to_the_hub(khub, plain_hub, locked):
    plain_hub.add("acme/model", {"config.json": "weights"}, branch="main", kind="model")
    code = """
import huggingface_hub, kernels
print(open(huggingface_hub.hf_hub_download("acme/model", "config.json")).read())
print(kernels.get_kernel("acme/other", version=1).VERSION)
print(kernels.get_kernel("acme/gelu", version=2).VERSION)
"""
    result = khub("run", "python", "-c", code)
    assert result.out.split() == ["weights", "1", "2"]
    assert result.err.count("`acme/gelu@2` was asked for, but khub.lock gives `acme/gelu@1`") == 1


def test_an_unlocked_kernel_gets_the_locked_build_of_its_dependency(khub, plain_hub, venv):
    plain_hub.add("acme/base", release("base", source="moved = False"))
    plain_hub.add("acme/top", with_dependency("top"))
    khub("add", "acme/base")
    plain_hub.add("acme/base", release("base", source="moved = True"))
    code = "import kernels; assert not kernels.get_kernel('acme/top', version=1).base.moved"
    khub("run", "python", "-c", code)


def test_strict_lets_nothing_unlocked_load(khub, plain_hub, locked):
    lockfile = khub.home / "kernels.lock"
    entry = {"dependency": {"repo-id": "acme/gelu", "version": 2}, "lock": {"commit": "0" * 40}}
    lockfile.write_text(json.dumps([entry]))
    code = f"""
import kernels, pathlib
lockfile = pathlib.Path("{lockfile}")
assert not kernels.has_kernel("acme/other", version=1)
for attempt in (
    lambda: kernels.get_kernel("acme/other", version=1),
    lambda: kernels.get_kernel("acme/gelu", version=2),
    lambda: kernels.get_kernel("acme/gelu", revision="main"),
    lambda: kernels.load_kernel("acme/gelu", lockfile=lockfile),
    lambda: kernels.LockedLayerRepository("acme/gelu", lockfile=lockfile, layer_name="A").load(),
    lambda: kernels.LayerRepository("acme/other", layer_name="A", version=1).load(),
    lambda: kernels.get_local_kernel(pathlib.Path(".")),
):
    try:
        attempt()
    except FileNotFoundError as error:
        print("khub run --strict" in str(error))
"""
    requests = len(plain_hub.requests)
    assert khub("run", "--strict", "python", "-c", code).out.split() == ["True"] * 7
    assert plain_hub.requests[requests:] == []


def test_record_makes_a_project_of_what_a_workload_asked_for(khub, plain_hub, venv):
    plain_hub.add("acme/base", release("base"))
    plain_hub.add("acme/top", with_dependency("top"))
    plain_hub.add("acme/gelu", release("gelu"))
    plain_hub.add("acme/gelu", release("gelu", 2), branch="v2")
    code = """
import kernels
kernels.get_kernel("acme/top", version=1)
kernels.get_kernel("acme/gelu", version=1)
"""
    another_major = "kernels.get_kernel('acme/gelu', version=2); raise SystemExit(9)"
    said = khub("run", "--record", "python", "-c", code + another_major, status=9).err
    assert "did not record `acme/gelu@2`" in said
    project = (khub.cwd / "khub.toml").read_text()
    assert '"acme/top" = 1' in project and '"acme/gelu" = 1' in project and "base" not in project
    khub("run", "--strict", "--locked", "python", "-c", code)


@pytest.mark.parametrize(
    "order", ["import top; import kernels", "import kernels, top", "import kernels"]
)
def test_a_link_and_kernels_share_one_module_in_any_order(khub, plain_hub, venv, order):
    plain_hub.add("acme/base", release("base", source=ONCE))
    plain_hub.add("acme/top", with_dependency("top"))
    khub("install", "acme/top")
    code = f"""
{order.replace("top", "base, top")}
loaded = kernels.get_kernel("acme/top", version=1)
import base, top
assert top is loaded and top.base is base is kernels.get_kernel("acme/base", version=1)
"""
    result = khub.run(venv.python, "-c", code, env={"HF_HUB_OFFLINE": 1})
    assert result.out.split("\n") == ["ran base", "ran top", ""]


def test_transformers_runs_the_locked_layer_and_accepts_an_alias(khub, plain_hub, environments):
    def norm(mark):
        files = {"layers.py": RMS_NORM.format(mark)}
        return release("norm", source="from . import layers", files=files)

    padding = {"bert_padding.py": "pad_input = unpad_input = 'padding'"}
    plain_hub.add("kernels-community/flash-attn2", release("flash-attn2", files=padding))
    plain_hub.add("acme/norm", norm("one"))
    venv = environments.real("torch", "kernels", "transformers")
    khub.use_hub(plain_hub.url).env.update(venv.variables)
    (khub.cwd / "khub.toml").write_text(
        '[dependencies]\n"acme/norm" = 1\nflash-attn = { version = 1, alias = true }\n'
    )
    khub("sync")
    plain_hub.add("acme/norm", norm("two"))
    code = """
import kernels, torch, transformers
from transformers.utils import import_utils
config = transformers.LlamaConfig(
    vocab_size=8, hidden_size=8, intermediate_size=8, num_hidden_layers=1, num_attention_heads=1
)
transformers.LlamaModel(config).save_pretrained("model")
tokens = torch.tensor([[1, 2, 3]])
plain = transformers.LlamaModel.from_pretrained("model")(tokens).last_hidden_state
layer = kernels.LayerRepository("acme/norm", layer_name="RMSNorm", version=1)
kernels.register_kernel_mapping({"RMSNorm": {"cpu": layer}})
model = transformers.LlamaModel.from_pretrained("model", use_kernels=True)
torch.testing.assert_close(model(tokens).last_hidden_state, plain)
unlocked = kernels.LayerRepository("acme/unlocked", layer_name="RMSNorm", version=1)
kernels.register_kernel_mapping({"RMSNorm": {"cpu": unlocked}})
model = transformers.LlamaModel.from_pretrained("model", use_kernels=True)
torch.testing.assert_close(model(tokens).last_hidden_state, plain)

from flash_attn.bert_padding import pad_input
assert import_utils.is_flash_attn_greater_or_equal("2.3.3") and pad_input == "padding"
import_utils.is_torch_cuda_available = lambda: True
import_utils.is_flash_attn_2_available.cache_clear()
assert import_utils.is_flash_attn_2_available()
"""
    requests = len(plain_hub.requests)
    result = khub("run", "--strict", "python", "-c", code)
    assert result.out.splitlines() == ["kernel layer of commit one"] * 3
    assert plain_hub.requests[requests:] == []


def test_a_pin_by_commit_answers_for_the_major_that_its_build_states(khub, locked):
    khub("add", f"acme/gelu@rev:{locked}")
    code = """
import kernels
assert not kernels.get_kernel("acme/gelu", version=1).moved
assert not kernels.get_kernel("acme/gelu", revision="v1").moved
assert not kernels.has_kernel("acme/gelu", version=2)
"""
    assert khub("run", "--strict", "python", "-c", code).err == ""
