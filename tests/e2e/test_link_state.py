"""Links stay right among other projects, after moves, and when their files are damaged."""

import os
import shutil

import pytest

from support.builds import release_files
from support.caches import stamps, without_privileges
from support.cli import KHUB
from support.projects import CUDA_BUILD, H100, depends_on

ROUND = "import gelu.round; print(gelu.round.ROUND)"
FLASH = "kernels-community/flash-attn2"


def states(khub, **options):
    kernels = khub.json("list", **options)["kernels"]
    return {kernel["module"]: kernel["state"] for kernel in kernels if kernel["module"]}


def files_in(site):
    return {
        path: path.read_bytes()
        for path in site.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }


@pytest.fixture
def second(project):
    """The folder of another project of the same user."""
    (project.home / "second").mkdir()
    return project.home / "second"


@pytest.mark.parametrize("command", ["add", "install"])
@pytest.mark.parametrize("spec", [["acme/gelu@2"], ["acme/top"]])
def test_replacing_what_another_project_pins_names_it(project, torch_venv, second, command, spec):
    project.release("acme/gelu")
    project("add", "acme/gelu")
    project.release("acme/gelu", version=2)
    project.release("acme/gelu")
    project.release("acme/top", metadata=depends_on("acme/gelu@1"))
    upgrade = ["--upgrade"] if command == "install" else []

    assert str(project.cwd) in project(command, *spec, *upgrade, cwd=second).err

    assert states(project)["gelu"] == "drifted"
    assert "khub.lock` does not pin" in project("list", cwd=project.home).err
    project("sync")
    assert torch_venv.run(ROUND) == "0"


def test_projects_that_agree_share_a_link_in_silence(project, torch_venv, second):
    project.release("acme/gelu")
    project("add", "acme/gelu")
    assert "warning" not in project("add", "acme/gelu", cwd=second).err
    project("remove", "acme/gelu", cwd=second)
    assert states(project) == {"gelu": "ok"}


@pytest.mark.parametrize("how", ["renamed", "renamed and synced", "copied and synced"])
def test_a_moved_project_takes_its_links_away(project, torch_venv, how):
    project.release(FLASH)
    project("add", "flash-attn", "--alias")
    moved = project.home / "moved"
    if "renamed" in how:
        project.cwd.rename(moved)
    else:
        shutil.copytree(project.cwd, moved)
        shutil.rmtree(project.cwd)
    project.cwd = moved
    if "synced" in how:
        project("sync")
    project("remove", "flash-attn")
    assert not list(torch_venv.links.glob("*flash*"))


def test_a_copied_environment_keeps_its_builds_after_a_sync(project, torch_venv):
    project.release("acme/util")
    project.release("acme/gelu", metadata=depends_on("acme/util@1"))
    project("add", "acme/gelu")
    twin = shutil.copytree(torch_venv.path, project.home / "twin", symlinks=True)
    project("sync", "--python", twin)
    project("remove", "acme/gelu")
    project("cache", "gc")
    assert project.run(twin / "bin/python", "-c", ROUND).out == "0\n"


@pytest.mark.parametrize("mode", ["cache", "copy"])
def test_a_second_checkout_needs_to_write_nowhere(project, torch_venv, mode):
    project.release(FLASH)
    project("add", "flash-attn", "--alias", "--link-mode", mode)
    checkout = shutil.copytree(project.cwd, project.home / "checkout")
    project.run("chmod", "-R", "a-w", torch_venv.path, project.cache)
    command = [KHUB, "run", "--locked", "--offline", "python", "-c", "import flash_attn"]
    project.run(*without_privileges(*command), cwd=checkout)


@pytest.mark.parametrize("damage", ["emptied", "lost", "changed"])
def test_list_shows_and_sync_repairs_damage_to_any_file(project, torch_venv, damage):
    project.release(FLASH)
    before = files_in(torch_venv.site.parent)
    project("add", "flash-attn", "--alias", "--link-mode", "copy")
    # These hold times, which a repair changes.
    varying = {"khub-files", "khub-stamps", "khub-link.json", "RECORD"}
    sound = {
        path: data for path, data in files_in(torch_venv.site.parent).items() if path not in before
    }
    for path, data in sound.items():
        if path.name == "khub-stamps" or path.parent.parent.name == "plans":
            continue
        if path.parent.name in ("_khub", "_loader") and path.stem != "link":
            continue
        if not data and damage != "lost":
            continue
        if damage == "lost":
            path.unlink()
        else:
            path.write_bytes(data.swapcase() if damage == "changed" else b"")
        assert "repairs it" in project("list").err, path

        project("sync", "--offline")

        assert states(project) == {"flash_attn2": "ok"}, path
        now = files_in(torch_venv.site.parent)
        assert now.keys() == {*before, *sound}
        assert all(now[file] == sound[file] for file in sound if file.name not in varying), path


def test_list_shows_damage_in_the_cache(project, torch_venv):
    project.release("acme/gelu")
    project("add", "acme/gelu")
    (project.stored()[0] / "round.py").write_text("")
    assert states(project) == {"gelu": "damaged"}


def test_a_copys_loader_is_repaired_without_the_cache(project, torch_venv):
    project.release("acme/gelu")
    project("add", "acme/gelu", "--link-mode", "copy")
    shutil.rmtree(project.cache)
    (torch_venv.links / "gelu/__init__.py").write_text("")
    project("sync", "--offline")
    assert torch_venv.run(ROUND) == "0"


def test_times_that_an_image_builder_reset_hide_no_edit(project, torch_venv):
    project.release("acme/gelu")
    project("add", "acme/gelu", "--link-mode", "copy")
    for path in files_in(torch_venv.links / "gelu"):
        os.utime(path, (1, 1))
    assert project.json("sync")["kernels"][0]["changed"] is False
    before = stamps(torch_venv.site.parent)
    project("sync")
    assert stamps(torch_venv.site.parent) == before

    (copy,) = torch_venv.links.glob("gelu/**/round.py")
    copy.write_text("ROUND = 7\n")
    os.utime(copy, (1, 1))
    project("sync")
    assert torch_venv.run(ROUND) == "0"


def test_a_real_package_that_was_installed_after_a_link_is_named_and_kept(project, torch_venv):
    project.release("acme/gelu")
    project("add", "acme/gelu")
    torch_venv.add_package("gelu", files={"__init__.py": "REAL = True\n"})
    assert "hides the link" in project("list").err
    assert "already importable" in project("sync").err
    project("remove", "acme/gelu")
    assert torch_venv.run("import gelu; print(gelu.REAL)") == "True"


def test_copies_that_cannot_be_made_are_an_error(project, torch_venv):
    project.release("acme/gelu", {CUDA_BUILD: ["9.0"]})
    project.hub.add("acme/json", release_files("json", ["torch-universal"]))
    project.depend({"acme/gelu": 1}, h100=H100)
    copy = ("--link-mode", "copy")
    for command in (["sync"], ["install", "acme/gelu"]):
        assert "cannot make copies" in project(*command, "--target", "h100", *copy, status=2).err
        project(*command, "--target", "h100", "--no-link", env={"KHUB_LINK_MODE": "copy"})
    assert "standard library" in project("install", "acme/json", *copy, status=2).err
