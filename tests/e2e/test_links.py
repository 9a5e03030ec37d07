"""Links, as `khub install` makes them and as Python's own tools see them."""

import shutil
import sys

import pytest

from support.builds import MACHINE, release_files
from support.cli import BUILD

MODULE_PATH = {"PYTHONPATH": BUILD / "lib/khub/python"}


@pytest.fixture
def venv(khub, plain_hub, environments):
    venv = environments.with_torch("2.13.0")
    khub.use_hub(plain_hub.url).env.update(venv.variables)
    plain_hub.add("acme/gelu", release_files("gelu", ["torch-cpu"], files={"a,b.txt": "data"}))
    return venv


def contents(folder):
    return sorted(path for path in folder.rglob("*") if "__pycache__" not in path.parts)


@pytest.mark.parametrize("mode", ["cache", "copy"])
def test_pip_lists_and_uninstalls_a_link(khub, venv, mode):
    def manage(*words):
        return khub.run(sys.executable, "-m", "pip", "--python", venv.python, *words).out

    before = contents(venv.site)
    khub("install", "acme/gelu", "--link-mode", mode)
    assert venv.run("import gelu; print(gelu.VERSION)") == "1"
    assert "khub-kernel-gelu==1+khub" in manage("freeze")

    manage("uninstall", "khub-kernel-gelu", "--yes")
    assert contents(venv.site) == sorted([*before, venv.site / "khub.pth"])
    assert not contents(venv.links)
    assert "No module named 'gelu'" in venv.try_run("import gelu").stderr
    khub("install", "acme/gelu")
    assert venv.run("import gelu; print(gelu.VERSION)") == "1"


def test_the_cxx_abi_is_that_of_the_library_not_of_the_version(khub, plain_hub, venv):
    variants = {abi: f"torch26-{abi}-cpu-{MACHINE}-linux" for abi in ("cxx98", "cxx11")}
    plain_hub.add("acme/abi", release_files("abi", list(variants.values())))
    for abi, variant in variants.items():
        venv.add_torch("2.6.0", cxx11_abi=abi == "cxx11")
        assert khub.json("install", "acme/abi")["kernels"][0]["variant"] == variant


def test_the_command_in_an_import_error_repairs_the_link(khub, plain_hub, venv):
    variants = [f"torch{version}-cxx11-cpu-{MACHINE}-linux" for version in (213, 214)]
    plain_hub.add("acme/fused", release_files("fused", variants))
    khub("install", "acme/fused")

    def repair(problem):
        error = venv.try_run("import fused").stderr
        assert problem in error
        khub(*error.split("To repair it, run: khub ")[1].split())
        return venv.run("import fused; print(fused.VARIANT)")

    venv.add_torch("2.14.0")
    assert repair("installed for Torch 2.13.0, but Torch is now 2.14.0") == variants[1]
    shutil.rmtree(khub.cache)
    assert repair("are gone") == variants[1]


def test_load_finds_a_linked_kernel_by_any_of_its_names(khub, plain_hub, venv):
    plain_hub.add("kernels-community/flash-attn2", release_files("flash-attn2", ["torch-cpu"]))
    khub("install", "kernels-community/flash-attn2")
    code = """
import flash_attn2, khub
names = "flash-attn", "flash-attn2", "flash_attn2", "Kernels-Community/flash-attn2"
assert all(khub.load(name, version=1) is flash_attn2 for name in names)
khub.load("flash-attn", version=2)
"""
    assert venv.try_run(code, MODULE_PATH).stderr.endswith(
        "ModuleNotFoundError: the kernel `flash-attn@2` is not installed"
        " (there is `kernels-community/flash-attn2@1`)\n"
        "To get it, run: khub install flash-attn@2\n"
    )


def test_an_alias_is_opt_in_and_uninstalls_cleanly(khub, plain_hub, venv):
    plain_hub.add("kernels-community/flash-attn2", release_files("flash-attn2", ["torch-cpu"]))
    before = contents(venv.site.parent)
    khub("install", "flash-attn")
    assert venv.try_run("import flash_attn").returncode == 1

    said = khub("install", "flash-attn", "--alias").err
    assert all(
        name in said for name in ("flash_attn.layers", "flash_attn.ops", "flash_attn_2_cuda")
    )
    assert venv.run("import flash_attn; print(flash_attn.VERSION)") == "1"
    khub("uninstall", "flash-attn")
    assert contents(venv.site.parent) == before

    venv.add_package("flash_attn", "2.7.0")
    assert "already installed" in khub("install", "flash-attn", "--alias").err
    khub("uninstall", "flash-attn")
    assert venv.run("import flash_attn; print(flash_attn.__version__)") == "2.7.0"
    assert "stands in" in khub("install", "acme/gelu", "--alias", status=2).err


def test_a_project_has_an_alias_while_it_asks_for_one(khub, plain_hub, venv):
    plain_hub.add("kernels-community/flash-attn2", release_files("flash-attn2", ["torch-cpu"]))
    for wanted in ("true", "false"):
        text = f"[dependencies]\nflash-attn = {{ version = 1, alias = {wanted} }}\n"
        (khub.cwd / "khub.toml").write_text(text)
        khub("sync")
        assert (venv.try_run("import flash_attn").returncode == 0) == (wanted == "true")


def test_a_dependencys_link_follows_the_lock_to_another_major(khub, plain_hub, venv):
    plain_hub.add("acme/gelu", release_files("gelu", ["torch-cpu"], 2), branch="v2")
    for major in (1, 2):
        metadata = {"kernel-depends": [{"repo-id": "acme/gelu", "version": major}]}
        files = release_files("top", ["torch-cpu"], major, metadata=metadata)
        plain_hub.add("acme/top", files, branch=f"v{major}")
        khub("add", f"acme/top@{major}")
        assert venv.run("import top, gelu; print(gelu.VERSION)") == str(major)
