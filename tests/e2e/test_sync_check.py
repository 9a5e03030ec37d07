"""`khub sync --check` changes nothing, and says whether `khub sync` would."""

import shutil

import pytest

from support.caches import stamps, without_privileges
from support.cli import KHUB
from support.projects import CPU_BUILD, depends_on

FLASH = "kernels-community/flash-attn2"
CHANGES = {
    "the project": (lambda project, venv: project.depend({"acme/util": 1}), "out of date"),
    "the lock": (
        lambda project, venv: (project.release("acme/util"), project("update")),
        "which `",
    ),
    "a removal": (
        lambda project, venv: project("remove", "acme/gelu", "--no-sync"),
        "the lock does not have it",
    ),
    "a link": (lambda project, venv: project("uninstall", "acme/gelu"), "not linked"),
    "a file": (lambda project, venv: (venv.links / "gelu/__init__.py").unlink(), "is missing"),
    "a dependency": (lambda project, venv: (venv.links / "util/py.typed").unlink(), "is missing"),
    "the real package": (lambda project, venv: venv.add_package("flash_attn"), "still has the"),
    "the cache": (lambda project, venv: shutil.rmtree(project.stored()[0]), "is gone"),
    "Torch": (lambda project, venv: venv.add_torch("2.14.0"), "this machine takes torch214"),
    "the alias": (
        lambda project, venv: project.write(
            project.read().replace("alias = true", "alias = false")
        ),
        "still has the alias",
    ),
}


@pytest.fixture
def synced(project, torch_venv):
    project.release("acme/util")
    project.release(FLASH)
    variants = [CPU_BUILD, CPU_BUILD.replace("213", "214")]
    project.release("acme/gelu", variants, metadata=depends_on("acme/util@1"))
    project.depend({"acme/gelu": 1, FLASH: "{ version = 1, alias = true }"})
    project("sync")
    return project


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_named_until_the_next_sync(synced, torch_venv, change):
    assert synced.json("sync", "--check") == {"differences": []}
    make, named = CHANGES[change]
    make(synced, torch_venv)
    before = stamps(synced.cwd, torch_venv.path, synced.cache), len(synced.hub.requests)
    assert named in synced("sync", "--check", status=6).err
    assert (stamps(synced.cwd, torch_venv.path, synced.cache), len(synced.hub.requests)) == before
    synced("sync")
    synced("sync", "--check")


def test_without_links_it_is_about_the_cache(project):
    project.release("acme/gelu")
    project.depend({"acme/gelu": 1})
    project("sync", "--check", status=6)
    assert not (project.cwd / "khub.lock").exists()
    project("lock")
    answer = project.json("sync", "--check", "--no-link", status=6)
    assert answer["differences"] == ["`acme/gelu@1`: torch-universal is not in the cache"]
    project("sync", "--no-link")
    project("sync", "--check", "--no-link")
    project("sync", "--check", status=6)


def test_a_machine_that_no_build_fits_does_not_match(synced, torch_venv):
    torch_venv.add_torch("2.15.0")
    assert "acme/gelu" in synced("sync", "--check", status=6).err


def test_a_read_only_environment_matches_any_checkout(synced, torch_venv):
    checkout = shutil.copytree(synced.cwd, synced.home / "checkout")
    synced.run("chmod", "-R", "a-w", torch_venv.path)
    synced.run(*without_privileges(KHUB, "sync", "--check"), cwd=checkout)
